"""`hf:` models, run here through transformers and their own chat template."""

import re
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

import jinja2
import torch

from ...calls import Request
from ...designs import whole
from ...errors import BadInput
from ...notices import say
from ...plain import digest
from ..base import Answers, Model
from ..cost import Budget
from . import cpu, readouts
from .checkpoint import DTYPES, Checkpoint, default_dtype, free_memory
from .engine import Job, PlainEngine, TreeEngine, choose_engine
from .memory_plan import plan_memory
from .readouts import Forks, Tokens

_SETTINGS = {"exact": (), "sample": ("temperature", "max_tokens")}


class Local(Model):
    settings: dict[str, Any]
    software = ("torch", "transformers")
    at_once = 8

    def __init__(self, name: str, readout: str, settings: dict[str, Any], reply_tokens: int) -> None:
        known = ("dtype", "quantize", "revision", "reply_start", *_SETTINGS[readout])
        if unknown := sorted(settings.keys() - known):
            raise BadInput(f"hf: models with the {readout} readout take {', '.join(known)}; not {', '.join(unknown)}.")
        self.name, self.readout = f"hf:{name}", readout
        self.device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
        self.settings = {"dtype": default_dtype(), "quantize": None, "reply_start": ""}
        if readout == "sample":
            self.settings |= {"temperature": 0.8, "max_tokens": reply_tokens}
        self.settings |= settings
        self._check_settings()
        self.checkpoint = Checkpoint(name, settings.get("revision"))
        self.tokenizer = self.checkpoint.tokenizer
        self.settings["revision"] = self.checkpoint.revision
        self.settings["chat_template"] = digest(self.tokenizer.chat_template, 12)
        controls = [re.escape(token) for token in self.tokenizer.get_added_vocab() if re.match(r"[<\[].+", token)]
        self._controls = re.compile("|".join(controls) or r"(?!)")
        self._forks: dict[tuple[str, ...], Forks] = {}
        self._longest = 1
        self.computed = 0  # tokens, in all finished runs
        self.engine: TreeEngine | PlainEngine | None = None

    @property
    def width(self) -> int:  # type: ignore[override]
        """As many loops as can keep their whole memory cached from one trial to the next."""
        return (
            max(int(0.7 * self.engine.plan.capacity / self._longest), 1) if isinstance(self.engine, TreeEngine) else 1
        )

    def prepare(self, longest: Sequence[Request]) -> None:
        # Other prompts of about as many characters can have a few more tokens.
        self._longest = max(int(1.1 * len(job.prompt)) + job.extra for job in map(self._job, longest))
        network = self.checkpoint.load(self.settings["dtype"], self.settings["quantize"])
        cpu.tune(network)
        free, gpu = free_memory(network.device), network.device.type == "cuda"
        plan = plan_memory(self.checkpoint.config, network.dtype.itemsize, free, self._longest, gpu)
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
        # A control token in a user's text is broken up by a zero-width space, and so stays text.
        system, prompt = (
            self._controls.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", words)
            for words in (request.system, request.prompt)
        )
        render = partial(
            self.tokenizer.apply_chat_template, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        try:
            chat = render([{"role": "system", "content": system}, {"role": "user", "content": prompt}])
        except jinja2.TemplateError:
            chat = ""
        if not chat or system.strip() not in chat:  # some templates refuse a system turn, and some drop it
            chat = render([{"role": "user", "content": f"{system}\n\n{prompt}"}])
        return str(chat + self.settings["reply_start"])

    def _check_settings(self) -> None:
        if self.settings["dtype"] not in DTYPES:
            raise BadInput(f"dtype must be one of {', '.join(DTYPES)}, not {self.settings['dtype']!r}.")
        if self.settings["quantize"] not in (None, "8bit", "4bit"):
            raise BadInput(f"quantize must be 8bit or 4bit, not {self.settings['quantize']!r}.")
        if not isinstance(self.settings["reply_start"], str):
            raise BadInput(f"reply_start must be text, not {self.settings['reply_start']!r}.")
        if self.readout == "sample":
            whole("max_tokens", self.settings["max_tokens"], 1, 8192)
            temperature = self.settings["temperature"]
            if not isinstance(temperature, int | float) or not temperature >= 0:
                raise BadInput(f"temperature must be a number, 0 or more, not {temperature!r}.")
        if self.settings["quantize"] == "8bit":
            say("8-bit weights make each result depend a little on the other prompts of its pass; 4-bit ones don't.")

    def _encode(self, words: str) -> list[int]:
        return list(self.tokenizer(words, add_special_tokens=False, verbose=False)["input_ids"])

    def _job(self, request: Request) -> Job:
        chat = self.chat(request)
        prompt = self._encode(chat)
        if self.readout == "exact":
            if request.choices not in self._forks:
                answers = {choice: self._continuation(chat, prompt, choice) for choice in request.choices}
                self._forks[request.choices] = Forks(answers, self.checkpoint.stops)
            forks = self._forks[request.choices]
            job = Job(request, prompt, forks.tokens, partial(readouts.exact, forks, request.key))
            reply = max(map(len, forks.answers.values()))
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

    def _continuation(self, chat: str, prompt: list[int], choice: str) -> Tokens:
        """An answer's tokens as they follow the prompt, which some tokenizers spell differently than alone."""
        words = f" {choice}" if self.settings["reply_start"][-1:].strip() else choice
        joined = self._encode(chat + words)
        return tuple(joined[len(prompt) :] if joined[: len(prompt)] == prompt else self._encode(words))
