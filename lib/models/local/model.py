"""`hf:` models, run here through transformers and their own chat template."""

import re
from collections import deque
from collections.abc import Sequence
from datetime import date
from functools import lru_cache, partial
from typing import Any

import torch

from ...common.calls import Card, Request
from ...common.designs import whole
from ...common.notices import say
from ...errors import BadInput
from ...plain import digest
from ..base import Answers, Model
from ..cost import Budget
from . import cpu, readouts
from .chat import Chat, reads_the_clock
from .checkpoint import DTYPES, Checkpoint, default_dtype
from .choice import choose_engine
from .engine import Job, PlainEngine, TreeEngine
from .memory_plan import plan_memory
from .room import free_memory
from .spellings import Spellings, one_spelling, usual_spellings

_SETTINGS = {"exact": ("spellings",), "sample": ("temperature", "max_tokens")}
_DATE = "2026-01-01"  # any day would do, so long as it stays


class Local(Model):
    settings: dict[str, Any]
    software = ("torch", "transformers")
    opens_replies = True
    at_once = 8

    def __init__(self, name: str, readout: str, settings: dict[str, Any], reply_tokens: int) -> None:
        known = ("dtype", "quantize", "revision", "reply_start", "date", *_SETTINGS[readout])
        if unknown := sorted(settings.keys() - known):
            raise BadInput(f"hf: models with the {readout} readout take {', '.join(known)}; not {', '.join(unknown)}.")
        self.name, self.readout = f"hf:{name}", readout
        self.device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
        self._chosen: dict[str, Any] = {"dtype": default_dtype(), "quantize": None, "reply_start": ""}
        if readout == "sample":
            self._chosen |= {"temperature": 0.8, "max_tokens": reply_tokens}
        self._chosen |= settings
        _check(self._chosen)
        self.checkpoint = Checkpoint(name, settings.get("revision"))
        self.tokenizer = self.checkpoint.tokenizer
        self._chosen["revision"] = self.checkpoint.revision
        self._chosen["chat_template"] = digest(self.tokenizer.chat_template, 12)
        self._longest = 1
        self.computed = 0  # tokens, in all finished runs
        self.engine: TreeEngine | PlainEngine | None = None
        self.resume([])

    def resume(self, saved: Sequence[Card]) -> None:
        """A series that was saved without `spellings` or `date` goes on without them."""
        defaults = {"spellings": "usual"} if self.readout == "exact" else {}
        if reads_the_clock(self.tokenizer):
            defaults["date"] = _DATE
        chosen = dict(self._chosen)
        if chosen.get("spellings") == "one":  # which is saved as no such setting
            del chosen["spellings"], defaults["spellings"]
        if any((card.name, card.readout, card.settings) == (self.name, self.readout, chosen) for card in saved):
            if "date" in defaults and "date" not in chosen:
                say(f"This series of {self.name} was saved with no date set, so its prompts hold the day of each run.")
            defaults = {}
        self.settings = defaults | chosen
        day = date.fromisoformat(self.settings["date"]) if "date" in self.settings else None
        self._chat = Chat(self.tokenizer, day, self.settings["reply_start"])
        self._spellings = lru_cache(maxsize=64)(self._spell)

    @property
    def width(self) -> int:  # type: ignore[override]
        """As many loops as can keep their whole memory cached from one trial to the next."""
        if not isinstance(self.engine, TreeEngine):
            return 1
        return max(int(0.7 * self.engine.plan.capacity / self._longest), 1)

    def prepare(self, longest: Sequence[Request]) -> None:
        # Other prompts of about as many characters can have a few more tokens.
        self._longest = max(int(1.1 * len(job.prompt)) + job.extra for job in map(self._job, longest))
        network = self.checkpoint.load(self.settings["dtype"], self.settings["quantize"], self._longest)
        cpu.tune(network)
        gpu = network.device.type == "cuda"
        plan = plan_memory(self.checkpoint.config, network.dtype.itemsize, free_memory(gpu), self._longest, gpu)
        self.engine = choose_engine(network, plan, self._longest)

    def release(self) -> None:
        self.computed += self.engine.computed if self.engine else 0
        self.engine = None

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        assert self.engine is not None, "prepare comes first"
        waiting: deque[Job] = deque()
        while queue or waiting or self.engine.busy:
            # Sorted, so that prompts with a common start meet in one pass.
            waiting.extend(sorted(map(self._job, queue), key=lambda job: job.prompt))
            queue.clear()
            yield from self.engine.step(waiting)

    def chat(self, request: Request) -> str:
        """The text that the model continues."""
        return self._chat.text(request)

    def _job(self, request: Request) -> Job:
        chat = self.chat(request)
        prompt = self._chat.encode(chat)
        if self.readout == "exact":
            # Only the last word can change how an answer is cut into tokens, so most questions share their spellings.
            last_word = re.findall(r" ?\S*\s*\Z", chat[-64:])[0]
            spellings = self._spellings(request.choices, last_word, bool(request.opening))
            reply = spellings.longest
            job = Job(request, prompt, spellings.most_tokens, partial(readouts.exact, spellings, request.key))
        else:
            reply, decode = self.settings["max_tokens"], partial(self.tokenizer.decode, skip_special_tokens=False)
            start = partial(
                readouts.sample, request.key, self.settings["temperature"], reply, self.checkpoint.stops, decode
            )
            job = Job(request, prompt, reply, start)
        context = getattr(self.checkpoint.config, "max_position_embeddings", None)
        if context and len(prompt) + reply > context:
            raise BadInput(
                f"A prompt with {len(request.memory)} past attempts needs {len(prompt) + reply:,} tokens, but the "
                f"context of {self.name} holds {context:,}. Choose a smaller memory or a shorter loop."
            )
        return job

    def _spell(self, choices: tuple[str, ...], before: str, opened: bool) -> Spellings:
        if "spellings" in self.settings:
            return usual_spellings(self._chat, before, choices, self.checkpoint.stops)
        spaced = bool((opened or self.settings["reply_start"]) and before[-1:].strip())
        return one_spelling(self._chat, before, choices, self.checkpoint.stops, spaced)


def _check(settings: dict[str, Any]) -> None:
    if settings["dtype"] not in tuple(DTYPES):
        raise BadInput(f"dtype must be one of {', '.join(DTYPES)}, not {settings['dtype']!r}.")
    if settings["quantize"] not in (None, "8bit", "4bit"):
        raise BadInput(f"quantize must be 8bit or 4bit, not {settings['quantize']!r}.")
    if not isinstance(settings["reply_start"], str):
        raise BadInput(f"reply_start must be text, not {settings['reply_start']!r}.")
    if settings.get("spellings", "usual") not in ("usual", "one"):
        raise BadInput(f"spellings must be usual or one, not {settings['spellings']!r}.")
    try:
        date.fromisoformat(settings.get("date", _DATE))
    except (TypeError, ValueError):
        raise BadInput(f"date must be a day written as {_DATE}, not {settings['date']!r}.") from None
    if "max_tokens" in settings:
        whole("max_tokens", settings["max_tokens"], 1, 8192)
        temperature = settings["temperature"]
        if not isinstance(temperature, int | float) or not temperature >= 0:
            raise BadInput(f"temperature must be a number, 0 or more, not {temperature!r}.")
    if settings["quantize"] == "8bit":
        say("8-bit weights make each result depend a little on the other prompts of its pass; 4-bit ones don't.")
