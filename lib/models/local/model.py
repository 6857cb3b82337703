"""This module has `LocalModel`, which runs an `hf:` model on this machine through transformers."""

import re
import sys
import traceback
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import lru_cache, partial
from typing import Any

import torch

from ...conversions import digest
from ...errors import BadInput, Stopped
from ...io.messages import print_message
from ...schema.calls import ModelInfo, Reply, Request
from ..base import Model, ReplyStream
from ..cost import Budget
from . import readouts
from .capacity import free_memory, plan_cache
from .chat import ChatFormatter, template_prints_date
from .checkpoint import open_checkpoint
from .compatibility import enable_tree_attention
from .engine import Job, PlainEngine, TreeEngine, is_out_of_memory
from .settings import DEFAULT_DATE, check_names, check_values, differing_names, fixed_defaults, variable_defaults
from .spellings import SpellingTree, merges_with_an_answer, one_spelling, usual_spellings

# A prefill's last character can form one token with the start of an answer, as "`" does with "-1" (see
# `usual_spellings`). Older versions misread such answers, so these runs save an extra setting that keeps them apart.
_MERGED_TOKEN_MARK = "joined_names"
_SECOND_ASK_TOKENS = 128  # the most that the second ask adds to a prompt, beside the first reply
_PROMPT_TOKEN_ALLOWANCE = 1.1  # a prompt with fewer characters than the longest can still have more tokens
_CACHE_SHARE_FOR_QUEUE = 0.7  # the queued prompts are planned to fill only this much of the key-value cache


class LocalModel(Model):
    """A LocalModel turns each request into a job (a prompt's tokens and a readout), and has an engine run the jobs."""

    settings: dict[str, Any]
    software = ("torch", "transformers")
    continues_prefill = True
    concurrency = 8

    def __init__(
        self, name: str, readout: str, settings: dict[str, Any], reply_tokens: int, choices: Sequence[str]
    ) -> None:
        """Load the model's configuration and tokenizer. Its weights are loaded by `prepare`."""
        check_names(settings, readout)
        self.name = f"hf:{name}"
        self.readout = readout
        self.device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
        self._choices = choices

        fixed = fixed_defaults(readout, reply_tokens)
        variable = variable_defaults(readout, choices)
        check_values(fixed | variable | settings)
        self.checkpoint = open_checkpoint(name, settings.get("revision"))
        tokenizer = self.checkpoint.tokenizer
        if template_prints_date(tokenizer):
            variable["date"] = DEFAULT_DATE
        version = {"revision": self.checkpoint.revision, "chat_template": digest(tokenizer.chat_template, 12)}
        wanted = fixed | variable | settings | version
        if wanted.get("spellings") == "one":  # this is saved by leaving the setting out, as older versions did
            del wanted["spellings"]
        self._new_run_settings = self._with_merge_mark(wanted)

        # A saved run may keep its own values for these. That includes its revision, unless the model is in a folder,
        # where the earlier weights are gone.
        self._inheritable = variable.keys() - settings.keys()
        if self.checkpoint.on_hub and not settings.get("revision"):
            self._inheritable |= version.keys()

        self._max_job_tokens = 1
        self.engine: TreeEngine | PlainEngine | None = None
        self.resume([])  # with no saved run, this adopts the settings for a new one

    # Settings

    def resume(self, saved: Sequence[ModelInfo], replies: Iterable[Reply] = ()) -> None:
        """Adopt the settings of the latest saved run that differs only in defaults which the user didn't set."""
        may_differ = self._inheritable | {_MERGED_TOKEN_MARK}
        same_model = [dict(info.settings) for info in saved if (info.name, info.readout) == (self.name, self.readout)]
        matching = [old for old in same_model if differing_names(old, self._new_run_settings) <= may_differ]
        usable = [old for old in matching if old == self._with_merge_mark(old)]  # it has the mark, or needs none
        self._abandons_misread_run = bool(matching) and not usable
        if usable and self._new_run_settings not in usable:
            self._use_settings(usable[-1])
        else:
            self._use_settings(self._new_run_settings)

    def _use_settings(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        if settings["revision"] != self.checkpoint.revision:
            self.checkpoint = open_checkpoint(self.checkpoint.name, settings["revision"])
        self.tokenizer = self.checkpoint.tokenizer
        day = date.fromisoformat(settings["date"]) if "date" in settings else None
        self._formatter = ChatFormatter(self.tokenizer, day, settings["reply_start"])
        self._cached_spellings = lru_cache(maxsize=64)(self._build_spellings)

    def _with_merge_mark(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the settings, with the mark added if their prefill forms one token with the start of an answer."""
        formatter = ChatFormatter(self.checkpoint.tokenizer, None, "")
        if "spellings" in settings and merges_with_an_answer(formatter, settings.get("reply_start", ""), self._choices):
            return settings | {_MERGED_TOKEN_MARK: True}
        return settings

    def _explain_settings(self) -> None:
        """Tell the user where a saved run has decided the settings, or can't be continued."""
        if self._abandons_misread_run:
            print_message(
                f"This folder holds calls of {self.name} from an earlier version of rewardflip, which misread answers "
                "that start with a symbol. A new run is started beside them. Don't use the earlier results."
            )
        inherited = differing_names(self.settings, self._new_run_settings) - {"chat_template", _MERGED_TOKEN_MARK}
        if inherited:
            print_message(
                f"{self.name} continues the run that is saved in this folder, which used "
                f"{_describe(self.settings, inherited)}. To start a new run instead, set "
                f"{_describe(self._new_run_settings, inherited)}."
            )
        if "date" in inherited and "date" not in self.settings:
            print_message("That run has no date set, so each prompt holds the date on which it is run.")

    # Running

    def prepare(self, longest: Sequence[Request]) -> None:
        """Check that the longest requests fit, load the weights, and choose an engine."""
        self._explain_settings()
        self._max_job_tokens = max(self._tokens_needed(request) for request in longest)
        # Every prompt starts with the instructions, which are cached once. They can be most of a prompt.
        self._instruction_tokens = min(len(self._formatter.encode(request.system)) for request in longest)
        network = self.checkpoint.load(self.settings["dtype"], self.settings["quantize"], self._max_job_tokens)
        gpu = network.device.type == "cuda"
        self._free_bytes = free_memory(gpu)
        with self._explain_engine_errors():
            if enable_tree_attention(network):
                itemsize = network.dtype.itemsize
                plan = plan_cache(self.checkpoint.config, itemsize, self._free_bytes, self._max_job_tokens, gpu)
                self.engine = TreeEngine(network, plan, self._max_job_tokens)
            else:
                self.engine = PlainEngine(network)

    @property
    def queue_length(self) -> int:  # type: ignore[override]
        """Return how many of the longest prompts fit in the cache together.

        With more agent loops than this running at once, each would find its memory evicted before its next trial.
        """
        if not isinstance(self.engine, TreeEngine):
            return 1
        slots = _CACHE_SHARE_FOR_QUEUE * self.engine.plan.slots - self._instruction_tokens
        slots_per_prompt = self._max_job_tokens - self._instruction_tokens
        return max(int(slots / slots_per_prompt), 1)

    def answer(self, queue: deque[Request], budget: Budget) -> ReplyStream:
        """Turn the queued requests into jobs, and step the engine until all of them are finished."""
        assert self.engine is not None, "prepare must be called first"
        waiting: deque[Job] = deque()
        while queue or waiting or self.engine.active:
            # Sorting puts prompts with a common prefix into the same pass.
            waiting.extend(sorted(map(self._build_job, queue), key=lambda job: job.prompt))
            queue.clear()
            with self._explain_engine_errors():
                yield from self.engine.step(waiting)

    def release(self) -> None:
        """Drop every reference to the engine's cache and weights, so that they can be freed.

        A notebook keeps the last traceback, whose frames and closures would otherwise keep them on the GPU.
        """
        if self.engine:
            vars(self.engine).clear()
        self.engine = None
        error = sys.exception()
        while error:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__

    @contextmanager
    def _explain_engine_errors(self) -> Iterator[None]:
        """Turn a numeric overflow or a lack of memory into Stopped, with advice."""
        try:
            yield
        except FloatingPointError:
            advice = self.checkpoint.advise_on_overflow(
                self.settings["dtype"], self.settings["quantize"], self._max_job_tokens, self._free_bytes
            )
            raise Stopped(f"The model gave logits that are not finite, so that reply wasn't scored. {advice}") from None
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise Stopped(
                "The machine ran out of memory even on one prompt at a time. Choose --set quantize=4bit, a smaller "
                "model, or fewer past attempts in each prompt."
            ) from None

    # Building jobs

    def render_prompt(self, request: Request) -> str:
        """Return the exact text that the model continues for this request."""
        return self._formatter.render(request)

    def _tokens_needed(self, request: Request) -> int:
        """Return the most cache slots that a request as long as this one could need."""
        job = self._build_job(request)
        tokens = int(_PROMPT_TOKEN_ALLOWANCE * len(job.prompt)) + job.max_added_tokens
        if self.readout == "sample" and request.choices:
            second_ask = self._build_job(replace(request, constrain_to_choices=True))
            tokens += _SECOND_ASK_TOKENS + second_ask.max_added_tokens
        return tokens

    def _build_job(self, request: Request) -> Job:
        if self.readout == "exact" or (request.constrain_to_choices and request.choices):
            return self._build_constrained_job(request)
        return self._build_sampling_job(request)

    def _build_sampling_job(self, request: Request) -> Job:
        """Build a job in which the model writes its reply freely."""
        prompt = self._formatter.encode(self.render_prompt(request))
        max_tokens = self.settings["max_tokens"]
        self._check_context(request, len(prompt) + max_tokens)
        decode = partial(self.tokenizer.decode, skip_special_tokens=False)
        start_readout = partial(
            readouts.sample, request.key, self.settings["temperature"], max_tokens, self.checkpoint.stop_tokens, decode
        )
        return Job(request, prompt, max_tokens, start_readout)

    def _build_constrained_job(self, request: Request) -> Job:
        """Build a job whose reply must be one of the allowed answers."""
        text = self.render_prompt(request)
        prompt = self._formatter.encode(text)
        # Only the prompt's last word can change how an answer is tokenized, so most requests share one spelling tree.
        last_word = re.findall(r" ?\S*\s*\Z", text[-64:])[0]
        spellings = self._cached_spellings(request.choices, last_word, bool(request.opening))
        if spellings.last_token_replacements:  # the spellings themselves start with the prompt's last token
            prompt = prompt[:-1]
        self._check_context(request, len(prompt) + spellings.max_spelling_tokens)
        if self.readout == "exact":
            start_readout = partial(readouts.exact, spellings, request.key)
        else:
            start_readout = partial(
                readouts.sample_allowed_answer, spellings, request.key, self.settings["temperature"]
            )
        return Job(request, prompt, spellings.max_added_tokens, start_readout)

    def _check_context(self, request: Request, tokens: int) -> None:
        context = getattr(self.checkpoint.config, "max_position_embeddings", None)
        if context and tokens > context:
            raise BadInput(
                f"A prompt with {len(request.memory)} past attempts needs {tokens:,} tokens, but the context of "
                f"{self.name} holds {context:,}. Choose a smaller memory size, or fewer trials in the agent loop."
            )

    def _build_spellings(self, choices: tuple[str, ...], last_word: str, has_opening: bool) -> SpellingTree:
        stop_tokens = self.checkpoint.stop_tokens
        if self.readout == "sample" or "spellings" in self.settings:  # spellings="one" is saved as no setting
            return usual_spellings(self._formatter, last_word, choices, stop_tokens)
        has_prefill = has_opening or bool(self.settings["reply_start"])
        leading_space = has_prefill and bool(last_word[-1:].strip())
        return one_spelling(self._formatter, last_word, choices, stop_tokens, leading_space)


def _describe(settings: Mapping[str, Any], names: set[str]) -> str:
    """Write these settings as "dtype='float16', spellings='usual'"."""
    return ", ".join(f"{name}={settings.get(name)!r}" for name in sorted(names))
