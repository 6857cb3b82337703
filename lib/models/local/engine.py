"""Runs many prompts through a transformers model, computing each distinct token once."""

import gc
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn.attention import sdpa_kernel

from ...errors import Stopped
from ...io.messages import say
from ...schema.calls import Reply, Request
from ..base import Answers
from . import attention
from .attention import KERNELS, Pool
from .capacity import MOST_LOGITS, MemoryPlan
from .readouts import Readout
from .tree import Node, Tree


@dataclass(eq=False)
class Job:
    """A request under way. Its readout says after which continuations of the prompt it wants logits."""

    request: Request
    prompt: list[int]
    extra: int  # the most tokens its readout can add
    start: Callable[[], Readout]

    def __post_init__(self) -> None:
        self.readout = self.start()
        self.wanted = next(self.readout)
        self.tips: list[Node] = []  # of the wanted continuations, if they are in this pass

    def advance(self, logits: torch.Tensor) -> Reply | None:
        if not torch.isfinite(logits).all():
            raise FloatingPointError
        try:
            self.wanted = self.readout.send(logits.float())
        except StopIteration as finished:
            reply: Reply = finished.value
            reply.usage = reply.usage._replace(tokens_in=len(self.prompt))
            return reply
        return None


class PlainEngine:
    """One whole forward pass for every wanted position: slow, but right for any architecture."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.active = ()  # a step finishes the job that it takes

    def step(self, waiting: deque[Job]) -> Answers:
        job, reply = waiting.popleft(), None
        while reply is None:
            reply = job.advance(torch.stack([self.logits([*job.prompt, *more]) for more in job.wanted]))
        yield job.request, reply

    @torch.inference_mode()
    @sdpa_kernel(KERNELS)
    def logits(self, tokens: list[int]) -> torch.Tensor:
        ids = torch.tensor([tokens], device=self.network.device)
        logits: torch.Tensor = self.network(input_ids=ids, use_cache=False, logits_to_keep=1).logits[0, -1].clone()
        return logits


class TreeEngine:
    """New prompts and the next tokens of replies under way share each forward pass."""

    def __init__(self, network: Any, plan: MemoryPlan, longest: int) -> None:
        """`longest` is the most tokens that one job can need at once."""
        self.network, self.plan, self.longest = network, plan, longest
        self._clear()

    def step(self, waiting: deque[Job]) -> Answers:
        try:
            logits = self._forward(self._gather(waiting))
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error) or self.plan.halved(self.longest) == self.plan:
                raise
            logits = None  # shrink outside the handler, where the traceback no longer holds the tensors
        if logits is None:
            self._shrink(waiting)
            return
        for job in [job for job in self.active if job.tips]:
            if reply := job.advance(torch.stack([logits[tip] for tip in job.tips])):
                del self.active[job]
                yield job.request, reply

    def _clear(self) -> None:
        self._tree, self._pool = Tree(self.plan.capacity), Pool(self.plan.capacity)
        self.active: dict[Job, Node] = {}  # each with the last token of its prompt

    def _shrink(self, waiting: deque[Job]) -> None:
        waiting.extendleft(replace(job) for job in reversed(self.active))  # begun anew, with the same keyed draws
        self.plan = self.plan.halved(self.longest)
        self._clear()
        gc.collect()
        torch.cuda.empty_cache()
        say(f"Out of memory: going on with {self.plan.capacity:,} cached tokens, {self.plan.chunk:,} a pass.")

    def _gather(self, waiting: deque[Job]) -> list[Node]:
        """The next pass: what the jobs under way want, then as many waiting prompts as there is room for."""
        new: list[Node] = []
        for job in self.active:
            job.tips = []
        for job, last in self.active.items():
            if self._has_logits_for(job):
                job.tips = [self._tree.extend(last, more, new) for more in job.wanted]
        while waiting and self._admits(waiting[0], len(new)):
            job = waiting.popleft()
            self.active[job] = last = self._tree.extend(self._tree.root, job.prompt, new)
            job.tips = [self._tree.extend(last, more, new) for more in job.wanted]
        # Logits aren't kept, so a wanted token that is already cached is computed again.
        return list(dict.fromkeys(new + self._tips()))

    def _tips(self) -> list[Node]:
        return [tip for job in self.active for tip in job.tips]

    def _has_logits_for(self, job: Job) -> bool:
        taken = sum(len(other.tips) for other in self.active)
        return not taken or taken + len(job.wanted) <= MOST_LOGITS

    def _admits(self, job: Job, pending: int) -> bool:
        """Whether the job fits in this pass and in the cache. Old tokens are evicted to make it fit."""
        if self.active and (
            pending + self._tree.missing(job.prompt) + len(job.wanted) > self.plan.chunk
            or not all(other.tips for other in self.active)
            or not self._has_logits_for(job)
        ):
            return False
        reserved = sum(other.extra for other in (*self.active, job))
        while (short := reserved + self._tree.missing(job.prompt) - len(self._tree.free)) > 0:
            free = len(self._tree.free)
            self._tree.evict(short + self.plan.capacity // 16, self._tips())
            if len(self._tree.free) == free:
                if not self.active:
                    raise Stopped(f"A prompt of {len(job.prompt):,} tokens doesn't fit in the memory that is free.")
                return False
        return True

    def _forward(self, nodes: list[Node]) -> dict[Node, torch.Tensor]:
        wanted, logits = set(self._tips()), dict[Node, torch.Tensor]()
        for start in range(0, len(nodes), self.plan.chunk):  # a prompt may be longer than one pass
            logits |= attention.forward(self.network, nodes[start : start + self.plan.chunk], wanted, self._pool)
        return logits


def shares_prefixes(network: Any) -> bool:
    """Gives it our attention, if that reproduces a plain forward pass."""
    usual = network.config._attn_implementation
    obstacle = None
    if usual != attention.NAME:  # else it passed on an earlier run
        try:
            obstacle = _obstacle(network.config) or _disagreement(network)
        except (NotImplementedError, TypeError, AttributeError, ValueError, RuntimeError) as error:
            obstacle = f"{type(error).__name__}: {error}"
        finally:  # a check that was interrupted has not been passed
            network.set_attn_implementation(usual)
    if obstacle:
        say(f"This model can't share prefixes ({obstacle}), so it takes the plain, slower path.")
        return False
    attention.give_to(network)
    return True


def _obstacle(config: Any) -> str | None:
    """What a short probe would miss, because it only shows on long prompts."""
    kinds = set(getattr(config, "layer_types", None) or ())
    if kinds - {"full_attention"}:
        return f"it has {', '.join(sorted(kinds - {'full_attention'}))} layers"
    if not kinds and getattr(config, "sliding_window", None):
        return "it has a sliding window"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "its positions depend on the prompt's length"
    return None


def _disagreement(network: Any) -> str | None:
    # Of one length, so that a single plain pass takes them all: a short pass costs a whole read of the weights.
    prompts = [[5, 6, 7, 8, 9, 10], [5, 6, 7, 11, 12, 13], [14, 15, 16, 17, 18, 19]]
    with torch.inference_mode(), sdpa_kernel(KERNELS):
        batch = torch.tensor(prompts, device=network.device)
        expected = network(input_ids=batch, use_cache=False).logits[:, -1].float()
    attention.give_to(network)
    tree, pool, nodes = Tree(32), Pool(32), list[Node]()
    tips = [tree.extend(tree.root, prompt, nodes) for prompt in prompts]
    logits = attention.forward(network, nodes, tips, pool)
    if len(pool.layers) != network.config.num_hidden_layers:
        return "not every layer is an attention layer that can be replaced"
    full_precision = network.dtype == torch.float32 and not getattr(network, "is_quantized", False)
    # Low precision moves logits with the batch's shape, and 8-bit weights with its contents too.
    tolerance = 1e-3 if full_precision else 0.5 if getattr(network, "is_loaded_in_8bit", False) else 0.1
    error = (torch.stack([logits[tip] for tip in tips]) - expected).norm() / expected.norm()
    return "its logits differ from a plain forward pass" if error > tolerance else None


def out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)
