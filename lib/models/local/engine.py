"""Runs many prompts through a transformers model, computing each distinct token once."""

import gc
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ...calls import Reply, Request
from ...errors import Stopped
from ...notices import say
from . import attention
from .attention import Layout, Pool, Run
from .memory_plan import MOST_LOGITS, MemoryPlan
from .readouts import Readout
from .spellings import Tokens
from .tree import Node, Tree


@dataclass(eq=False)
class Job:
    request: Request
    prompt: list[int]
    extra: int  # the most tokens its readout can add
    start: Callable[[], Readout]
    readout: Readout = field(init=False)
    wanted: list[Tokens] = field(init=False)
    path: list[Node] = field(default_factory=list)  # of the prompt
    tips: list[list[Node]] = field(default_factory=list)  # of the wanted continuations

    def __post_init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.readout, self.path, self.tips = self.start(), [], []
        self.wanted = next(self.readout)

    def advance(self, logits: torch.Tensor) -> Reply | None:
        if not torch.isfinite(logits).all():
            raise Stopped(
                "The model gave logits that are not finite, which float16 can cause. Nothing was scored from them. "
                "Choose dtype float32, or bfloat16 on a GPU that has it."
            )
        try:
            self.wanted = self.readout.send(logits.float())
        except StopIteration as finished:
            result: Reply = finished.value
            result.usage = result.usage._replace(tokens_in=len(self.prompt))
            return result
        return None


Finished = Iterator[tuple[Request, Reply]]


class PlainEngine:
    """One whole forward pass for every wanted position: slow, but right for any architecture."""

    def __init__(self, network: Any) -> None:
        self.network, self.computed, self.busy = network, 0, False

    def step(self, waiting: deque[Job]) -> Finished:
        job, result = waiting.popleft(), None
        while result is None:
            result = job.advance(torch.stack([self.logits([*job.prompt, *more]) for more in job.wanted]))
        yield job.request, result

    @torch.inference_mode()
    def logits(self, tokens: list[int]) -> torch.Tensor:
        self.computed += len(tokens)
        ids = torch.tensor([tokens], device=self.network.device)
        logits: torch.Tensor = self.network(input_ids=ids, use_cache=False).logits[0, -1].clone()
        return logits


class TreeEngine:
    """New prompts and the next tokens of replies under way share each forward pass."""

    def __init__(self, network: Any, plan: MemoryPlan, longest: int) -> None:
        self.network, self.plan, self.longest, self.computed = network, plan, longest, 0
        self._clear()

    @property
    def busy(self) -> bool:
        return bool(self._active)

    def step(self, waiting: deque[Job]) -> Finished:
        try:
            logits = self._forward(self._gather(waiting))
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            logits = None  # shrink outside the handler, where the traceback no longer holds the tensors
        if logits is None:
            self._shrink(waiting)
            return
        for job in [job for job in self._active if job.tips]:
            if result := job.advance(torch.stack([logits[tip[-1]] for tip in job.tips])):
                self._active.remove(job)
                yield job.request, result

    def _clear(self) -> None:
        self._tree, self._pool = Tree(self.plan.capacity), Pool(self.plan.capacity)
        self._active: list[Job] = []

    def _shrink(self, waiting: deque[Job]) -> None:
        smaller = self.plan.halved(self.longest)
        if smaller == self.plan:
            raise Stopped("Out of memory even on one prompt at a time. Choose 4-bit weights or a smaller model.")
        for job in reversed(self._active):
            job.restart()  # its draws are keyed, so it ends the same
            waiting.appendleft(job)
        self.plan = smaller
        self._clear()
        gc.collect()
        torch.cuda.empty_cache()
        say(f"Out of memory: going on with {smaller.capacity:,} cached tokens, {smaller.chunk:,} a pass.")

    def _gather(self, waiting: deque[Job]) -> list[tuple[list[Node], int]]:
        """The next pass, as paths whose last so-many nodes need computing."""
        runs: list[tuple[list[Node], int]] = []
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
    def _forward(self, runs: list[tuple[list[Node], int]]) -> dict[Node, torch.Tensor]:
        wanted = {tip[-1] for job in self._active for tip in job.tips}
        device, logits = self.network.device, dict[Node, torch.Tensor]()
        for part in _passes(runs, self.plan.chunk):
            nodes = [node for path, new in part for node in path[-new:]]
            rows = [i for i, node in enumerate(nodes) if node in wanted]
            layout = Layout.of([Run([node.slot for node in path], new) for path, new in part], self._pool, device)
            output = self.network(
                input_ids=torch.tensor([[node.token for node in nodes]], device=device),
                position_ids=torch.tensor([[node.depth for node in nodes]], device=device),
                logits_to_keep=torch.tensor(rows or [0], device=device),
                use_cache=False,
                tree_layout=layout,
            )
            logits.update(zip((nodes[i] for i in rows), output.logits[0], strict=False))
            self.computed += len(nodes)
        return logits


def _passes(runs: list[tuple[list[Node], int]], chunk: int) -> Iterator[list[tuple[list[Node], int]]]:
    """Cut a prompt that is longer than one pass."""
    part: list[tuple[list[Node], int]] = []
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


def choose_engine(network: Any, plan: MemoryPlan, longest: int) -> TreeEngine | PlainEngine:
    """The tree engine if it reproduces a plain forward pass on this model; else the plain one, with a notice."""
    if network.config._attn_implementation == attention.NAME:  # it passed on an earlier run
        return TreeEngine(network, plan, longest)
    usual = network.config._attn_implementation
    obstacle = _obstacle(network.config)
    if not obstacle:
        try:
            obstacle = _disagreement(network)
        except (NotImplementedError, TypeError, AttributeError, ValueError, RuntimeError) as error:
            obstacle = f"{type(error).__name__}: {error}"
    if not obstacle:
        return TreeEngine(network, plan, longest)
    network.set_attn_implementation(usual)
    say(f"This model can't share prefixes ({obstacle}), so it takes the plain, slower path.")
    return PlainEngine(network)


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
    prompts = [[5, 6, 7, 8, 9, 10, 11, 12], [5, 6, 7, 13, 14, 15], [16, 17, 18, 19]]
    expected = torch.stack([PlainEngine(network).logits(prompt) for prompt in prompts]).float()
    network.set_attn_implementation(attention.NAME)
    found: list[torch.Tensor] = []

    def keep() -> Readout:
        found.append((yield [()])[0])
        return Reply("ok")

    engine = TreeEngine(network, MemoryPlan(32, 32), 32)
    list(engine.step(deque(Job(Request(None, (), (), ""), prompt, 0, keep) for prompt in prompts)))
    if len(engine._pool.layers) != network.config.num_hidden_layers:
        return "not every layer is an attention layer that can be replaced"
    full_precision = network.dtype == torch.float32 and not getattr(network, "is_quantized", False)
    # Low precision moves logits with the batch's shape, and 8-bit weights with its contents too.
    tolerance = 1e-3 if full_precision else 0.5 if getattr(network, "is_loaded_in_8bit", False) else 0.1
    error = (torch.stack(found) - expected).norm() / expected.norm()
    return "its logits differ from a plain forward pass" if error > tolerance else None
