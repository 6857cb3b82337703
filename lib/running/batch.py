"""This module sends the calls of one batch of seeds to a model. It saves each reply on arrival, and sends none twice.

An agent may change during a run: it drifts, its quota ends, or its requests rotate between deployments. To make such
changes affect every condition alike, all the conditions of one case are sent together, in an order that is shuffled by
the seed and the trial. The same goes for the candidates of a search, the memory settings that it compares.

So each seed advances in rounds. A round sends the next missing call of each of the seed's chains, and the next round
starts when all of those replies are back. A fixed memory takes one round, and an agent loop takes one for each trial.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import NamedTuple

from ..errors import Stopped
from ..io.messages import count_call
from ..models.base import Model
from ..pipeline import PreparedCase
from ..redaction import redact
from ..schema.calls import Reply, Request, Slot
from .asker import PreparedCall
from .chains import CallChain, GradedAnswer, WorkUnit, follow_chains, start_chains
from .runner import Runner
from .saved import SavedRuns

OUTAGE_CASES = 8  # a search stops once the agent has failed on this many cases in a row

SeedGroup = list[tuple[Runner, WorkUnit]]  # the work of one seed, for each of the series that are run together
_StoreKey = tuple[Runner, str]  # identifies a store by its series and its id there


@dataclass(eq=False)
class _Round:
    """A round tracks the calls of one seed that were sent together."""

    size: int = 0  # how many chains wait for a reply in this round
    answered: int = 0
    stores: set[_StoreKey] = field(default_factory=set)  # the stores that its calls use
    next_chains: list[tuple[Runner, CallChain | None]] = field(default_factory=list)  # None if a chain has ended


class _WaitingChain(NamedTuple):
    """This is a chain that can't go on until the reply to `call` arrives."""

    runner: Runner
    chain: CallChain
    call: PreparedCall
    round: _Round


class BatchRun:
    """A batch run feeds the model's queue, and tracks which chains are waiting for which call."""

    def __init__(self, model: Model, saved: SavedRuns, keep_stores: bool, stops_at_outage: bool) -> None:
        self._model = model
        self._saved = saved
        self._keep_stores = keep_stores
        self._stops_at_outage = stops_at_outage
        self._queue: deque[Request] = deque()  # the model takes requests from here
        self._call_ids: dict[Request, str] = {}
        self._waiting: dict[str, list[_WaitingChain]] = {}  # by call id; several chains may share one call
        self._open_rounds: set[_Round] = set()
        self._chains_in_open_rounds = 0
        self._stores_to_free: set[_StoreKey] = set()  # each is freed once no open round uses it
        self._failed_cases: set[tuple[int, int]] = set()  # the seed and trial of each, since the last call that worked
        self._visited: list[Slot] = []

    def run(self, groups: deque[SeedGroup]) -> list[Slot]:
        """Make all the missing calls of these groups, and return every slot visited, whether new or reused."""
        self._start_seeds(groups)
        if self._queue:
            for request, reply in self._model.answer(self._queue, self._saved.budget):
                self._on_reply(request, reply)
                self._start_seeds(groups)
        self._free_idle_stores()
        return self._visited

    def _start_seeds(self, groups: deque[SeedGroup]) -> None:
        """Start further seeds until the model has as many requests waiting as it can use."""
        while groups and self._chains_in_open_rounds < self._model.queue_length:
            self._free_idle_stores()
            group = groups.popleft()
            self._start_round(
                [(runner, chain) for runner, unit in group for chain in start_chains(runner.pipeline, [unit])]
            )

    def _start_round(self, active: Iterable[tuple[Runner, CallChain | None]]) -> None:
        """Follow each chain through its saved replies, and send the first call that it lacks."""
        new_round = _Round()
        waiting_by_case: dict[tuple[int, int], list[_WaitingChain]] = {}
        for runner, chain in active:
            missing_calls: list[PreparedCall] = []
            blocked_chains = follow_chains([chain], partial(self._reuse_saved_reply, runner, missing_calls))
            for blocked, call in zip(blocked_chains, missing_calls, strict=True):
                waiting = _WaitingChain(runner, blocked, call, new_round)
                waiting_by_case.setdefault((blocked.question.seed, blocked.question.trial), []).append(waiting)

        for (seed, trial), same_case in waiting_by_case.items():
            # Sort first, so that the shuffled order doesn't depend on the order in which earlier replies arrived.
            same_case.sort(key=lambda waiting: (waiting.call.question.condition, waiting.call.question.k or 0))
            Random(f"order-{seed}-{trial}").shuffle(same_case)
            for waiting in same_case:
                if waiting.call.id not in self._waiting:
                    self._send(waiting)
                self._waiting.setdefault(waiting.call.id, []).append(waiting)
                new_round.size += 1
                new_round.stores.add((waiting.runner, waiting.call.request.memory_id))

        if new_round.size:
            self._open_rounds.add(new_round)
            self._chains_in_open_rounds += new_round.size

    def _reuse_saved_reply(
        self, runner: Runner, missing_calls: list[PreparedCall], question: PreparedCase
    ) -> GradedAnswer | None:
        """Put a saved reply in the question's slot and return its graded answer, or add the call to `missing_calls`."""
        slot = Slot.of(question)
        call = runner.prepare(question)
        self._visited.append(slot)
        # A question names its store only if other seeds or steps use that store too.
        if not question.store_name and not self._keep_stores:
            self._stores_to_free.add((runner, call.request.memory_id))
        if slot in runner.probe_calls:
            runner.probe_calls[slot] = call
        reply = runner.record.saved_reply(call)
        if reply is None:
            missing_calls.append(call)
            return None
        return runner.record.save(call, runner.asker.refresh_agent_prompt(call.request, reply))

    def _send(self, waiting: _WaitingChain) -> None:
        """Queue the call's request, or its second ask if an unreadable first reply is already saved."""
        call = waiting.call
        request = call.request
        if first_reply := self._saved.awaiting_second_ask.get(call.id):
            request = waiting.runner.asker.second_ask_request(request, first_reply)
        self._call_ids[request] = call.id
        self._queue.append(request)

    def _on_reply(self, request: Request, reply: Reply) -> None:
        """Read a reply, and either send a second ask or finish the call."""
        call_id = self._call_ids.pop(request)
        sender = self._waiting[call_id][0]
        asker = sender.runner.asker
        sender.runner.guards.check_same_model(reply)
        if request.constrain_to_choices:  # this is the reply to a second ask
            first_reply = replace(self._saved.awaiting_second_ask[call_id], awaiting_second_ask=False)
            self._finish_call(call_id, asker.merge_replies(sender.call.request, first_reply, reply))
            return
        reply = asker.read_reply(reply)
        if asker.needs_second_ask(reply):
            # The first reply is saved now, so that a stop before the second one loses nothing.
            sender.runner.record.save(sender.call, replace(reply, awaiting_second_ask=True))
            self._send(sender)
        else:
            self._finish_call(call_id, reply)

    def _finish_call(self, call_id: str, reply: Reply) -> None:
        """Save the reply for every chain that was waiting for it, and then let those chains go on."""
        waiting_chains = self._waiting.pop(call_id)
        sender = waiting_chains[0]
        is_first_try = Slot.of(sender.call.question) not in sender.runner.record.calls
        graded_answers = [waiting.runner.record.save(waiting.call, reply) for waiting in waiting_chains]
        if self._stops_at_outage and is_first_try:
            self._check_for_outage(sender.call.question, reply)
        for waiting, graded in zip(waiting_chains, graded_answers, strict=True):
            self._resume_chain(waiting, reply, graded)
        count_call()

    def _resume_chain(self, waiting: _WaitingChain, reply: Reply, graded: GradedAnswer) -> None:
        """Move a chain past its reply, and start the next round if this was the last reply of the current one."""
        runner = waiting.runner
        current_round = waiting.round
        slot = Slot.of(waiting.chain.question)
        if reply.status == "failed" and self._model.retries_failed_calls:
            # The chain stops here. The next run resumes it, and so gets the same result as an uninterrupted run.
            runner.failures[slot] = reply.error or ""
        else:
            runner.failures.pop(slot, None)
            current_round.next_chains.append((runner, waiting.chain.advance(graded)))
        current_round.answered += 1
        if current_round.answered == current_round.size:
            self._open_rounds.remove(current_round)
            self._chains_in_open_rounds -= current_round.size
            self._start_round(current_round.next_chains)

    def _check_for_outage(self, question: PreparedCase, reply: Reply) -> None:
        """Stop a search whose agent keeps failing. Otherwise a spent quota would count against good memory settings."""
        # A failure on a fixed memory that the agent was shown may be the fault of that memory.
        memory_may_be_at_fault = question.k is not None and not question.uses_vote and bool(question.memory)
        if reply.status != "failed":
            self._failed_cases.clear()
        elif not memory_may_be_at_fault:
            self._failed_cases.add((question.seed, question.trial))
        if len(self._failed_cases) >= OUTAGE_CASES:
            last_error_line = redact((reply.error or "").strip().rpartition("\n")[2])
            raise Stopped(
                f"The agent failed on {OUTAGE_CASES} cases in a row, whichever memory it had. The last error was: "
                f"{last_error_line}\n"
                "Fix that, and run the search again. If you gave out=, the search goes on from where it stopped."
            )

    def _free_idle_stores(self) -> None:
        in_use = {store for open_round in self._open_rounds for store in open_round.stores}
        for runner, store_id in self._stores_to_free - in_use:
            runner.asker.release_store(store_id)
        self._stores_to_free &= in_use
