"""`hf:` models, run here through transformers and their own chat template."""

import re
import sys
import traceback
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import lru_cache, partial
from typing import Any

import torch

from ...errors import BadInput, Stopped
from ...io.messages import say
from ...plain import digest, whole
from ...routing import ROUTES, SUGGESTED
from ...schema.calls import Card, Reply, Request
from ..base import Answers, Model
from ..cost import Budget
from . import readouts
from .capacity import free_memory, plan_memory
from .chat import BEGUN, Chat, reads_the_clock
from .checkpoint import DTYPES, default_dtype, open_checkpoint
from .engine import Job, PlainEngine, TreeEngine, out_of_memory, shares_prefixes
from .spellings import Spellings, joins_a_name, one_spelling, usual_spellings

_SETTINGS = {"exact": ("spellings",), "sample": ("temperature", "max_tokens")}
_ALLOWED = {"dtype": tuple(DTYPES), "quantize": (None, "8bit", "4bit"), "spellings": ("usual", "one")}
_DATE = "2026-01-01"  # any day would do, so long as it stays
_JOINED = "joined_names"  # marks a series in which the begun reply's last token is read as part of the names
_FOLLOW_UP = 128  # tokens that asking again for the name alone may add, besides the first reply


class Local(Model):
    settings: dict[str, Any]
    software = ("torch", "transformers")
    opens_replies = True
    at_once = 8

    def __init__(
        self, name: str, readout: str, settings: dict[str, Any], reply_tokens: int, choices: Sequence[str]
    ) -> None:
        known = ("dtype", "quantize", "revision", "reply_start", "date", *_SETTINGS[readout])
        if unknown := sorted(settings.keys() - known):
            raise BadInput(f"hf: models with the {readout} readout take {', '.join(known)}; not {', '.join(unknown)}.")
        self.name, self.readout = f"hf:{name}", readout
        self.device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
        # These defaults differ between machines, days and releases, so a saved series keeps its own.
        varying: dict[str, Any] = {"dtype": default_dtype()}
        steady: dict[str, Any] = {"quantize": None, "reply_start": ""}
        if readout == "sample":
            steady |= {"temperature": 0.8, "max_tokens": reply_tokens}
        else:
            varying["spellings"] = "usual"
            if not set(choices) <= {*ROUTES, *SUGGESTED.values()}:  # the study's replies were never begun
                varying["reply_start"] = BEGUN
        _check(steady | varying | settings)
        self.checkpoint = open_checkpoint(name, settings.get("revision"))
        tokenizer = self.checkpoint.tokenizer
        if reads_the_clock(tokenizer):
            varying["date"] = _DATE
        found = {"revision": self.checkpoint.revision, "chat_template": digest(tokenizer.chat_template, 12)}
        self._wanted = steady | varying | settings | found
        if self._wanted.get("spellings") == "one":  # which is saved as no such setting
            del self._wanted["spellings"]
        self._choices = choices
        self._wanted = self._marked(self._wanted)
        self._unset = varying.keys() - settings.keys()
        if self.checkpoint.on_hub and not settings.get("revision"):  # a folder's earlier weights are gone
            self._unset |= found.keys()
        self._longest = 1
        self.engine: TreeEngine | PlainEngine | None = None
        self.resume([])

    def resume(self, saved: Sequence[Card], replies: Iterable[Reply] = ()) -> None:
        """Goes on with the latest series that differs from today's only in defaults that vary."""
        alike = [dict(card.settings) for card in saved if (card.name, card.readout) == (self.name, self.readout)]
        close = [old for old in alike if _differences(old, self._wanted) <= self._unset | {_JOINED}]
        fitting = [old for old in close if old == self._marked(old)]
        self._leaves_misread = bool(close) and not fitting
        self.settings = fitting[-1] if fitting and self._wanted not in fitting else self._wanted
        if self.settings["revision"] != self.checkpoint.revision:
            self.checkpoint = open_checkpoint(self.checkpoint.name, self.settings["revision"])
        self.tokenizer = self.checkpoint.tokenizer
        day = date.fromisoformat(self.settings["date"]) if "date" in self.settings else None
        self._chat = Chat(self.tokenizer, day, self.settings["reply_start"])
        self.chat = self._chat.text
        self._spellings = lru_cache(maxsize=64)(self._spell)

    def _marked(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Such names were once misread, so those calls are a series apart. All other series are left as they are."""
        chat = Chat(self.checkpoint.tokenizer, None, "")
        joined = "spellings" in settings and joins_a_name(chat, settings.get("reply_start", ""), self._choices)
        return settings | {_JOINED: True} if joined else settings

    @property
    def width(self) -> int:  # type: ignore[override]
        """As many loops as can keep their whole memory cached from one trial to the next."""
        if not isinstance(self.engine, TreeEngine):
            return 1
        slots = 0.7 * self.engine.plan.capacity - self._instructions
        return max(int(slots / (self._longest - self._instructions)), 1)

    def prepare(self, longest: Sequence[Request]) -> None:
        if self._leaves_misread:
            say(
                f"The calls of {self.name} that an earlier version saved here misread answers that start with a "
                "symbol. A new series is begun; don't use the old one."
            )
        if kept := sorted(_differences(self.settings, self._wanted) - {"chat_template", _JOINED}):
            old, new = (", ".join(f"{n}={each.get(n)!r}" for n in kept) for each in (self.settings, self._wanted))
            say(f"{self.name} goes on as its series was saved, with {old}. To start a new series, set {new}.")
        if "date" in kept and "date" not in self.settings:
            say("With no date set, its prompts hold the day of each run.")
        self._longest = max(map(self._most_tokens, longest))
        # All prompts start with these tokens, which are cached once. A list of many names makes them most of a prompt.
        self._instructions = min(len(self._chat.encode(request.system)) for request in longest)
        network = self.checkpoint.load(self.settings["dtype"], self.settings["quantize"], self._longest)
        gpu = network.device.type == "cuda"
        self._free = free_memory(gpu)
        with self._explained():
            if shares_prefixes(network):
                plan = plan_memory(self.checkpoint.config, network.dtype.itemsize, self._free, self._longest, gpu)
                self.engine = TreeEngine(network, plan, self._longest)
            else:
                self.engine = PlainEngine(network)

    def release(self) -> None:
        """A notebook keeps the last traceback, whose frames and closures would keep the weights on the GPU."""
        if self.engine:
            vars(self.engine).clear()
        self.engine = None
        error = sys.exception()
        while error:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        assert self.engine is not None, "prepare comes first"
        waiting: deque[Job] = deque()
        while queue or waiting or self.engine.active:
            # Sorted, so that prompts with a common start meet in one pass.
            waiting.extend(sorted(map(self._job, queue), key=lambda job: job.prompt))
            queue.clear()
            with self._explained():
                yield from self.engine.step(waiting)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except FloatingPointError:
            dtype, quantize = self.settings["dtype"], self.settings["quantize"]
            cure = self.checkpoint.overflow_cure(dtype, quantize, self._longest, self._free)
            raise Stopped(f"The model gave logits that are not finite, and none was scored. {cure}") from None
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            cure = "Choose 4-bit weights, a smaller memory or a smaller model."
            raise Stopped(f"Out of memory even on one prompt at a time. {cure}") from None

    def _most_tokens(self, request: Request) -> int:
        job = self._job(request)
        tokens = int(1.1 * len(job.prompt)) + job.extra  # other prompts of as many characters can have a few more
        if self.readout == "sample" and request.choices:
            tokens += _FOLLOW_UP + self._job(replace(request, names_only=True)).extra
        return tokens

    def _job(self, request: Request) -> Job:
        chat = self.chat(request)
        prompt = self._chat.encode(chat)
        if self.readout == "exact" or (request.names_only and request.choices):
            # Only the last word can change how an answer is cut into tokens, so most questions share their spellings.
            last_word = re.findall(r" ?\S*\s*\Z", chat[-64:])[0]
            spellings = self._spellings(request.choices, last_word, bool(request.opening))
            if spellings.replacing:
                prompt = prompt[:-1]
            reply = spellings.longest
            start = partial(readouts.exact, spellings, request.key)
            if self.readout == "sample":
                start = partial(readouts.name_alone, spellings, request.key, self.settings["temperature"])
            job = Job(request, prompt, spellings.most_tokens, start)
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
        if self.readout == "sample" or "spellings" in self.settings:
            return usual_spellings(self._chat, before, choices, self.checkpoint.stops)
        spaced = bool((opened or self.settings["reply_start"]) and before[-1:].strip())
        return one_spelling(self._chat, before, choices, self.checkpoint.stops, spaced)


def _differences(one: dict[str, Any], other: dict[str, Any]) -> set[str]:
    return {name for name in one | other if one.get(name) != other.get(name)}


def _check(settings: dict[str, Any]) -> None:
    for name, allowed in _ALLOWED.items():
        if name in settings and settings[name] not in allowed:
            raise BadInput(f"{name} must be {' or '.join(filter(None, allowed))}, not {settings[name]!r}.")
    if not isinstance(settings["reply_start"], str):
        raise BadInput(f"reply_start must be text, not {settings['reply_start']!r}.")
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
