"""Runs many prompts through a transformers model, computing each distinct token once."""

import gc
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.attention import sdpa_kernel

from ...common.calls import Reply, Request
from ...common.notices import say
from ...errors import Stopped
from .attention import KERNELS, Layout, Pool
from .readouts import Readout
from .room import MOST_LOGITS, MemoryPlan
from .tree import Node, Tree


@dataclass(eq=False)
class Job:
    """A request under way. Its readout says after which continuations of the prompt it wants logits."""

    request: Request
    prompt: list[int]
    extra: int  # the most tokens its readout can add
    start: Callable[[], Readout]

    def __post_init__(self) -> None:
        self.restart()

    def restart(self) -> None:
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


Finished = Iterator[tuple[Request, Reply]]


class PlainEngine:
    """One whole forward pass for every wanted position: slow, but right for any architecture."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.computed = 0  # tokens
        self.busy = False  # a step finishes the job that it takes

    def step(self, waiting: deque[Job]) -> Finished:
        job, reply = waiting.popleft(), None
        while reply is None:
            reply = job.advance(torch.stack([self.logits([*job.prompt, *more]) for more in job.wanted]))
        yield job.request, reply

    @torch.inference_mode()
    @sdpa_kernel(KERNELS)
    def logits(self, tokens: list[int]) -> torch.Tensor:
        self.computed += len(tokens)
        ids = torch.tensor([tokens], device=self.network.device)
        logits: torch.Tensor = self.network(input_ids=ids, use_cache=False, logits_to_keep=1).logits[0, -1].clone()
        return logits


class TreeEngine:
    """New prompts and the next tokens of replies under way share each forward pass."""

    def __init__(self, network: Any, plan: MemoryPlan, longest: int) -> None:
        """`longest` is the most tokens that one job can need at once."""
        self.network, self.plan, self.longest = network, plan, longest
        self.computed = 0  # tokens
        self._clear()

    @property
    def busy(self) -> bool:
        return bool(self._active)

    def step(self, waiting: deque[Job]) -> Finished:
        try:
            logits = self._forward(self._gather(waiting))
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error) or self.plan.halved(self.longest) == self.plan:
                raise
            logits = None  # shrink outside the handler, where the traceback no longer holds the tensors
        if logits is None:
            self._shrink(waiting)
            return
        for job in [job for job in self._active if job.tips]:
            if reply := job.advance(torch.stack([logits[tip] for tip in job.tips])):
                del self._active[job]
                yield job.request, reply

    def _clear(self) -> None:
        self._tree, self.pool = Tree(self.plan.capacity), Pool(self.plan.capacity)
        self._active: dict[Job, Node] = {}  # each with the last token of its prompt

    def _shrink(self, waiting: deque[Job]) -> None:
        for job in reversed(self._active):
            job.restart()  # its draws are keyed, so it ends the same
            waiting.appendleft(job)
        self.plan = self.plan.halved(self.longest)
        self._clear()
        gc.collect()
        torch.cuda.empty_cache()
        say(f"Out of memory: going on with {self.plan.capacity:,} cached tokens, {self.plan.chunk:,} a pass.")

    def _gather(self, waiting: deque[Job]) -> list[Node]:
        """The next pass: what the jobs under way want, then as many waiting prompts as there is room for."""
        new: list[Node] = []
        for job in self._active:
            job.tips = []
        for job, last in self._active.items():
            if self._has_logits_for(job):
                job.tips = [self._tree.extend(last, more, new) for more in job.wanted]
        while waiting and self._admits(waiting[0], len(new)):
            job = waiting.popleft()
            self._active[job] = last = self._tree.extend(self._tree.root, job.prompt, new)
            job.tips = [self._tree.extend(last, more, new) for more in job.wanted]
        # Logits aren't kept, so a wanted token that is already cached is computed again.
        return list(dict.fromkeys(new + self._tips()))

    def _tips(self) -> list[Node]:
        return [tip for job in self._active for tip in job.tips]

    def _has_logits_for(self, job: Job) -> bool:
        taken = sum(len(other.tips) for other in self._active)
        return not taken or taken + len(job.wanted) <= MOST_LOGITS

    def _admits(self, job: Job, pending: int) -> bool:
        """Whether the job fits in this pass and in the cache. Old tokens are evicted to make it fit."""
        if self._active and (
            pending + self._tree.missing(job.prompt) + len(job.wanted) > self.plan.chunk
            or not all(other.tips for other in self._active)
            or not self._has_logits_for(job)
        ):
            return False
        reserved = sum(other.extra for other in (*self._active, job))
        while (short := reserved + self._tree.missing(job.prompt) - len(self._tree.free)) > 0:
            free = len(self._tree.free)
            self._tree.evict(short + self.plan.capacity // 16, self._tips())
            if len(self._tree.free) == free:
                if not self._active:
                    raise Stopped(f"A prompt of {len(job.prompt):,} tokens doesn't fit in the memory that is free.")
                return False
        return True

    @torch.inference_mode()
    @sdpa_kernel(KERNELS)
    def _forward(self, nodes: list[Node]) -> dict[Node, torch.Tensor]:
        wanted, device, logits = set(self._tips()), self.network.device, dict[Node, torch.Tensor]()
        for start in range(0, len(nodes), self.plan.chunk):  # a prompt may be longer than one pass
            part = nodes[start : start + self.plan.chunk]
            rows = [i for i, node in enumerate(part) if node in wanted]
            output = self.network(
                input_ids=torch.tensor([[node.token for node in part]], device=device),
                position_ids=torch.tensor([[node.depth for node in part]], device=device),
                logits_to_keep=torch.tensor(rows or [0], device=device),
                use_cache=False,
                tree_layout=Layout(part, self.pool, device),
            )
            logits.update(zip((part[i] for i in rows), output.logits[0], strict=False))
            self.computed += len(part)
        return logits


def out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)
