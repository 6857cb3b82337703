"""This module has the two engines that run requests through a model.

Each request is a `Job`, whose readout repeatedly asks "what are the logits after the prompt plus these tokens?" until
it has a reply. `PlainEngine` answers each such question with a whole forward pass. `TreeEngine` answers the questions
of many jobs in one pass, and computes only the tokens that aren't yet in its prefix tree (see `tree` and `attention`).
"""

import gc
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch.nn.attention import sdpa_kernel

from ...errors import Stopped
from ...io.messages import print_message
from ...schema.calls import Reply, Request
from ..base import ReplyStream
from . import attention
from .attention import ATTENTION_KERNELS, KVCache
from .capacity import MAX_LOGIT_ROWS, CachePlan
from .network import Network
from .readouts import Readout
from .tree import Node, PrefixTree


@dataclass(eq=False)
class Job:
    """A Job is one request that an engine is working on."""

    request: Request
    prompt: list[int]
    max_added_tokens: int  # the most tokens that its readout can add to the tree, beyond the prompt
    start_readout: Callable[[], Readout]

    def __post_init__(self) -> None:
        self._readout = self.start_readout()
        self.continuations = next(self._readout)  # the readout wants the logits after the prompt plus each of these
        self.logit_nodes: list[Node] = []  # the last node of each continuation; empty if the job sits out this pass

    def advance(self, logits: torch.Tensor) -> Reply | None:
        """Give the readout one row of logits for each continuation. Return the reply if the job is now finished."""
        if not torch.isfinite(logits).all():
            raise FloatingPointError
        try:
            self.continuations = self._readout.send(logits.float())
        except StopIteration as finished:
            reply: Reply = finished.value
            reply.usage = reply.usage._replace(tokens_in=len(self.prompt))
            return reply
        return None


class PlainEngine:
    """A PlainEngine runs a whole forward pass for each row of logits. It is slow, but right for any architecture."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.active = ()  # no job is ever left half done

    def step(self, waiting: deque[Job]) -> ReplyStream:
        """Take the next waiting job, finish it, and yield its reply."""
        job = waiting.popleft()
        reply = None
        while reply is None:
            rows = [self._next_token_logits([*job.prompt, *continuation]) for continuation in job.continuations]
            reply = job.advance(torch.stack(rows))
        yield job.request, reply

    @torch.inference_mode()
    @sdpa_kernel(ATTENTION_KERNELS)
    def _next_token_logits(self, tokens: list[int]) -> torch.Tensor:
        ids = torch.tensor([tokens], device=self.network.device)
        logits: torch.Tensor = self.network(input_ids=ids, use_cache=False, logits_to_keep=1).logits[0, -1].clone()
        return logits


class TreeEngine:
    """A TreeEngine computes each distinct token once, and keeps its keys and values for later prompts.

    Each step is one forward pass over two kinds of token: the next tokens of the jobs that are already active, and the
    uncached tokens of as many waiting prompts as fit. A waiting job becomes active only if the cache has slots for
    everything that it and the other active jobs could still add, so an active job never runs out of slots.
    """

    def __init__(self, network: Network, plan: CachePlan, max_job_tokens: int) -> None:
        """`max_job_tokens` is the most slots that one job can need, which the cache never shrinks below."""
        self.network = network
        self.plan = plan
        self._max_job_tokens = max_job_tokens
        self._reset_cache()

    def step(self, waiting: deque[Job]) -> ReplyStream:
        """Run one forward pass, and yield the replies of the jobs that it finishes."""
        try:
            logits = self._forward(self._choose_nodes(waiting))
        except (RuntimeError, MemoryError) as error:
            can_shrink = self.plan.halved(self._max_job_tokens) != self.plan
            if not (is_out_of_memory(error) and can_shrink):
                raise
            logits = None  # shrink outside this handler, where the traceback no longer holds the tensors
        if logits is None:
            self._shrink_and_restart(waiting)
            return
        jobs_in_pass = [job for job in self.active if job.logit_nodes]
        for job in jobs_in_pass:
            reply = job.advance(torch.stack([logits[node] for node in job.logit_nodes]))
            if reply:
                del self.active[job]
                yield job.request, reply

    def _reset_cache(self) -> None:
        self._tree = PrefixTree(self.plan.slots)
        self._cache = KVCache(self.plan.slots)
        self.active: dict[Job, Node] = {}  # each active job, with the last node of its prompt

    def _shrink_and_restart(self, waiting: deque[Job]) -> None:
        """Halve the cache and the pass after running out of memory, and put the active jobs back in the queue."""
        # A copy of a job starts its readout again. Its random draws are seeded, so it reaches the same reply.
        waiting.extendleft(replace(job) for job in reversed(self.active))
        self.plan = self.plan.halved(self._max_job_tokens)
        self._reset_cache()
        gc.collect()
        torch.cuda.empty_cache()
        print_message(
            f"The machine ran out of memory, so the run goes on with a smaller cache of {self.plan.slots:,} tokens, "
            f"and {self.plan.tokens_per_pass:,} tokens in each forward pass."
        )

    def _choose_nodes(self, waiting: deque[Job]) -> list[Node]:
        """Return the nodes of the next pass, and set the `logit_nodes` of each job that takes part in it."""
        new_nodes: list[Node] = []
        for job in self.active:
            job.logit_nodes = []
        for job in self.active:
            if self._has_logit_rows_for(job):
                self._add_continuations(job, new_nodes)
        while waiting and self._fits_in_pass(waiting[0], len(new_nodes)) and self._free_slots_for(waiting[0]):
            job = waiting.popleft()
            self.active[job] = self._tree.extend(self._tree.root, job.prompt, new_nodes)
            self._add_continuations(job, new_nodes)
        # Logits aren't cached, so a node whose logits are wanted joins the pass even if it isn't new.
        return list(dict.fromkeys(new_nodes + self._logit_nodes()))

    def _add_continuations(self, job: Job, new_nodes: list[Node]) -> None:
        prompt_end = self.active[job]
        job.logit_nodes = [self._tree.extend(prompt_end, tokens, new_nodes) for tokens in job.continuations]

    def _logit_nodes(self) -> list[Node]:
        return [node for job in self.active for node in job.logit_nodes]

    def _has_logit_rows_for(self, job: Job) -> bool:
        """Return whether this pass can also return the job's logits. The first job always gets all that it wants."""
        taken = sum(len(other.logit_nodes) for other in self.active)
        return taken == 0 or taken + len(job.continuations) <= MAX_LOGIT_ROWS

    def _fits_in_pass(self, job: Job, tokens_so_far: int) -> bool:
        """Return whether a waiting job can join this pass. With no job active, it always can."""
        if not self.active:
            return True
        job_tokens = self._tree.count_missing(job.prompt) + len(job.continuations)
        if tokens_so_far + job_tokens > self.plan.tokens_per_pass:
            return False
        # Eviction spares only the jobs in this pass, so no job may join while an active one is sitting out.
        return all(other.logit_nodes for other in self.active) and self._has_logit_rows_for(job)

    def _free_slots_for(self, job: Job) -> bool:
        """Evict old tokens until the cache has slots for this job. Return False if it must wait for others to end."""
        reserved = sum(other.max_added_tokens for other in (*self.active, job))
        while True:
            free = len(self._tree.free_slots)
            # This is counted again each time, because an eviction may remove a part of the job's own prompt.
            shortfall = reserved + self._tree.count_missing(job.prompt) - free
            if shortfall <= 0:
                return True
            # Each eviction sorts all the nodes, so free some spare slots too.
            self._tree.evict(shortfall + self.plan.slots // 16, keep=self._logit_nodes())
            if len(self._tree.free_slots) == free:
                break
        if not self.active:
            raise Stopped(
                f"A prompt of {len(job.prompt):,} tokens doesn't fit in this machine's free memory. Use shorter "
                "prompts, a smaller model or a larger machine."
            )
        return False

    def _forward(self, nodes: list[Node]) -> dict[Node, torch.Tensor]:
        """Compute these nodes, in several passes if one prompt is too long for one, and return the wanted logits."""
        wanted = set(self._logit_nodes())
        logits: dict[Node, torch.Tensor] = {}
        for start in range(0, len(nodes), self.plan.tokens_per_pass):
            chunk = nodes[start : start + self.plan.tokens_per_pass]
            logits |= attention.forward(self.network, chunk, wanted, self._cache)
        return logits


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error means that RAM or GPU memory ran out. On a CPU, torch raises a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)
