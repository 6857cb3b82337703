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
from .attention import Layout, Pool
from .memory_plan import MOST_LOGITS, MemoryPlan
from .passes import KERNELS, last_layer_only_at
from .readouts import Readout
from .tree import Node, Stretch, Tree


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
        self.path: list[Node] = []  # of the prompt
        self.tips: list[list[Node]] = []  # of the wanted continuations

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
            if reply := job.advance(torch.stack([logits[tip[-1]] for tip in job.tips])):
                self._active.remove(job)
                yield job.request, reply

    def _clear(self) -> None:
        self._tree, self.pool = Tree(self.plan.capacity), Pool(self.plan.capacity)
        self._active: list[Job] = []

    def _shrink(self, waiting: deque[Job]) -> None:
        for job in reversed(self._active):
            job.restart()  # its draws are keyed, so it ends the same
            waiting.appendleft(job)
        self.plan = self.plan.halved(self.longest)
        self._clear()
        gc.collect()
        torch.cuda.empty_cache()
        say(f"Out of memory: going on with {self.plan.capacity:,} cached tokens, {self.plan.chunk:,} a pass.")

    def _gather(self, waiting: deque[Job]) -> list[Stretch]:
        """The next pass: what the jobs under way want, then as many waiting prompts as there is room for."""
        runs: list[Stretch] = []
        pending: set[Node] = set()

        def add(path: list[Node], new: int) -> None:
            if new:
                runs.append((path, new))
                pending.update(path[-new:])

        def grow(job: Job) -> None:
            for more in job.wanted:
                tip, new = self._tree.extend(job.path, more)
                # Logits aren't kept, so a wanted token that is already cached is computed again.
                add(tip, new or int(tip[-1] not in pending))
                job.tips.append(tip)

        for job in self._active:
            job.tips = []
        for job in self._active:
            if self._has_logits_for(job):
                grow(job)
        while waiting and self._admits(waiting[0], len(pending)):
            job = waiting.popleft()
            self._active.append(job)
            job.path, new = self._tree.extend([], job.prompt)
            add(job.path, new)
            grow(job)
        return runs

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
            self._tree.evict(short + self.plan.capacity // 16, (tip for other in self._active for tip in other.tips))
            if len(self._tree.free) == free:
                if not self._active:
                    raise Stopped(f"A prompt of {len(job.prompt):,} tokens doesn't fit in the memory that is free.")
                return False
        return True

    @torch.inference_mode()
    @sdpa_kernel(KERNELS)
    def _forward(self, runs: list[Stretch]) -> dict[Node, torch.Tensor]:
        wanted = {tip[-1] for job in self._active for tip in job.tips}
        device, logits = self.network.device, dict[Node, torch.Tensor]()
        for part in _passes(runs, self.plan.chunk):
            nodes = [node for path, new in part for node in path[-new:]]
            rows = [i for i, node in enumerate(nodes) if node in wanted]
            layout = Layout(part, self.pool, device)
            read = torch.tensor(rows or [0], device=device)
            with last_layer_only_at(self.network, read, len(nodes)):
                output = self.network(
                    input_ids=torch.tensor([[node.token for node in nodes]], device=device),
                    position_ids=torch.tensor([[node.depth for node in nodes]], device=device),
                    logits_to_keep=read,
                    use_cache=False,
                    tree_layout=layout,
                )
            logits.update(zip((nodes[i] for i in rows), output.logits[0], strict=False))
            self.computed += len(nodes)
        return logits


def _passes(runs: list[Stretch], chunk: int) -> Iterator[list[Stretch]]:
    """Cut a prompt that is longer than one pass."""
    part: list[Stretch] = []
    room = chunk
    for path, new in runs:
        while new:
            if not room:
                yield part
                part, room = [], chunk
            taken = min(new, room)
            new, room = new - taken, room - taken
            part.append((path[: len(path) - new], taken))
    yield part


def out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)
