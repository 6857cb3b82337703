"""This module makes it safe to reuse the saved calls of a Python function.

The user may have edited the function since its calls were saved, and forgotten to give a new `version`. So a rerun
repeats a few saved calls, and refuses to go on if the outputs have consistently changed. This module also finds the
calls that must be made again to rebuild an agent's store.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..analysis.controls import REBUILT_STORE, RERUN_STEP, ControlCalls
from ..analysis.series import each_series, judged_places
from ..conditions import TRUE_AND_FLIPPED
from ..conversions import format_dollars, to_jsonable, to_text
from ..errors import BadInput, Stopped
from ..io.messages import print_message
from ..memory.words import WordIndex
from ..redaction import redact
from ..schema.calls import CONTROL_PREFIX, Reply
from .asker import PreparedCall
from .cost_estimate import CostEstimate
from .runner import CallSurvey, Runner
from .saved import UNRESTORABLE

CALLS_TO_REPEAT = 8
CASES_TO_REPEAT = CALLS_TO_REPEAT // len(TRUE_AND_FLIPPED)  # each case is repeated with true and with flipped labels
CHANGES_TO_REFUSE = 3  # a slightly noisy agent often differs from one or two of its own saved replies
CONFIRMATIONS = 3  # a changed output must come back this many more times, or else it is put down to noise
MIN_INFORMATIVE_MEMORY = 4  # the fewest attempts that a loop's memory needs for its call to be preferred
_MAX_QUOTED_CHARACTERS = 80

_SameCase = list[PreparedCall]  # the saved calls of one case, with true and with flipped labels


def calls_needed_to_rebuild_stores(runner: Runner, survey: CallSurvey) -> list[str]:
    """Return the ids of the saved calls that must be made again before an unfinished run can go on.

    Stores aren't saved. If the agent writes to its store while it answers, the only way to rebuild that store is to
    repeat every call that was made on it.
    """
    if not _agent_writes_while_answering(runner):
        return []
    unfinished_stores = {request.memory_id for request in survey.missing}
    return [call.id for call in survey.saved if call.request.memory_id in unfinished_stores]


def choose_calls_to_repeat(runner: Runner, survey: CallSurvey) -> list[PreparedCall]:
    """Return the few saved calls that are most likely to reveal a changed agent.

    A case is repeated with both true and flipped labels where possible. An agent that has started or stopped reading
    the labels can't give its old output under both.
    """
    cases = _group_by_case(survey.saved)
    only_loops = all(calls[0].question.k is None for calls in cases)

    if runner.model.keeps_state and cases:
        # Building a store costs money, so only one seed's stores are used, and the calls keep their original order.
        test_is_complete = not survey.missing
        if _agent_writes_while_answering(runner) or (test_is_complete and not only_loops):
            return _flatten(_on_same_store(cases, cases[0])[:CASES_TO_REPEAT])
        cases = _on_same_store(cases, cases[-1])
        if not only_loops:
            return _flatten(cases[-CASES_TO_REPEAT:])

    if only_loops:
        return _choose_from_loops(runner, _flatten(cases))

    def distinct_outputs(calls: _SameCase) -> int:
        return len({_output_text(runner.record.saved.replies[call.id]) for call in calls})

    # The most telling cases are those in which flipping the labels changed the output.
    return _flatten(sorted(cases, key=distinct_outputs, reverse=True)[:CASES_TO_REPEAT])


def estimate_check_cost(runner: Runner, calls: Sequence[PreparedCall]) -> CostEstimate:
    """Return the most that `check_agent_unchanged` can cost for these calls, including its confirmations."""
    requests = [call.request for call in calls]
    if requests:
        requests += [requests[-1]] * (CHANGES_TO_REFUSE * CONFIRMATIONS)
    estimate = runner.estimate_cost(requests)
    return replace(estimate, rerun_checks=estimate.calls, at_most=bool(calls))


def check_agent_unchanged(runner: Runner, calls: Sequence[PreparedCall]) -> None:
    """Repeat these saved calls, and raise BadInput if the agent consistently gives different outputs for them."""
    _require_funds(runner, calls)
    changes: list[tuple[PreparedCall, Reply]] = []
    is_noisy = runner.model.keeps_state and _rebuilt_stores_differ(runner)
    for call in calls:
        new_reply = _repeat_and_compare(runner, call)
        if new_reply is None:
            continue
        changes.append((call, new_reply))
        if not is_noisy and len(changes) <= CHANGES_TO_REFUSE:
            is_noisy = not _is_reproducible(runner, call, new_reply)
    for store_id in {call.request.memory_id for call in calls}:
        runner.asker.release_store(store_id)
    if not changes:
        return

    finding = f"{len(changes)} of {len(calls)} saved calls gave a different output or grade when they were repeated"
    if is_noisy or len(changes) < min(CHANGES_TO_REFUSE, len(calls)):
        print_message(
            f"{finding}. This may only be noise, so the run goes on. If the agent has changed, give a new version=."
        )
        return
    runner.guards.stop(
        "changed-agent",
        f"This is not the agent that was saved under this version: {finding}, and the change is consistent. "
        f"{_describe_change(runner, *changes[0])} Give a new version=, or a name= if this is another agent.",
        BadInput,
    )


def _group_by_case(saved_calls: Iterable[PreparedCall]) -> list[_SameCase]:
    """Group the calls with true and flipped labels by their case, and drop those of other conditions."""
    cases: dict[tuple[int | None, int, int], _SameCase] = {}
    for call in saved_calls:
        question = call.question
        # Under a vote, true and flipped labels share one call.
        is_duplicate = question.uses_vote and question.condition == "flipped"
        if question.condition in TRUE_AND_FLIPPED and not is_duplicate:
            cases.setdefault((question.k, question.seed, question.trial), []).append(call)
    return list(cases.values())


def _on_same_store(cases: list[_SameCase], example: _SameCase) -> list[_SameCase]:
    return [calls for calls in cases if calls[0].request.memory_id == example[0].request.memory_id]


def _flatten(cases: list[_SameCase]) -> list[PreparedCall]:
    return [call for calls in cases for call in calls]


def _choose_from_loops(runner: Runner, calls: list[PreparedCall]) -> list[PreparedCall]:
    """Prefer the calls whose most similar past attempt is shown as a failure, and return them in trial order.

    After a success, an agent that reads labels and one that only copies give the same answer. After a failure they
    differ.
    """
    best_first = sorted(calls, key=lambda call: _most_similar_attempt_failed(runner, call), reverse=True)
    return sorted(best_first[:CALLS_TO_REPEAT], key=lambda call: call.question.trial)


def _most_similar_attempt_failed(runner: Runner, call: PreparedCall) -> bool:
    if len(call.memory) < MIN_INFORMATIVE_MEMORY:
        return False
    newest_first = call.memory[::-1]  # so that the newest attempt wins a tie
    index = WordIndex(to_text(attempt.input) for attempt in newest_first)
    reward = newest_first[index.similarities(to_text(call.question.case.input)).argmax()].reward
    return reward is not None and not runner.record.task.about.scale.succeeded(reward)


def _require_funds(runner: Runner, calls: Sequence[PreparedCall]) -> None:
    needed = runner.estimate_cost([call.request for call in calls]).worst_case_usd
    if not runner.record.saved.budget.fits(needed):
        raise Stopped(
            f"A rerun first repeats a few saved calls to check that the agent hasn't changed. That needs "
            f"{format_dollars(needed)}, which is more than is left under the spending cap. Raise the cap, or read the "
            "saved results with load()."
        )


def _repeat_and_compare(runner: Runner, call: PreparedCall) -> Reply | None:
    """Repeat a saved call and save the repeat as a control. Return the new reply if it differs, or else None."""
    record = runner.record
    old_reply = record.saved.replies[call.id]
    new_reply = _call_agent(runner, call)
    control_question = call.question._replace(condition=f"{CONTROL_PREFIX}{RERUN_STEP} {call.question.condition}")
    new_grade = record.save(call._replace(id=f"{call.id}-{RERUN_STEP}", question=control_question), new_reply).grade
    if new_reply.status == "failed":
        return None
    # The saved form of an unrestorable output may hide a difference, so its grade is compared too.
    grade_differs = old_reply.literal == UNRESTORABLE and new_grade != record.grade_reply(call, old_reply).grade
    if grade_differs or _output_text(new_reply) != _output_text(old_reply):
        return new_reply
    return None


def _is_reproducible(runner: Runner, call: PreparedCall, reply: Reply) -> bool:
    """Return whether the agent gives this reply's output every time that the call is repeated."""
    return all(_output_text(_call_agent(runner, call)) == _output_text(reply) for _ in range(CONFIRMATIONS))


def _describe_change(runner: Runner, call: PreparedCall, new_reply: Reply) -> str:
    input = to_text(call.question.case.input)[:_MAX_QUOTED_CHARACTERS]
    old_output = _output_text(runner.record.saved.replies[call.id])[:_MAX_QUOTED_CHARACTERS]
    new_output = _output_text(new_reply)[:_MAX_QUOTED_CHARACTERS]
    return f"For {input!r} it gave {old_output}, and now gives {new_output}."


def _rebuilt_stores_differ(runner: Runner) -> bool:
    """Return whether the saved controls found that two stores built from the same attempts answer differently."""
    for series in each_series(runner.record.table()):
        if any(ControlCalls(test).failed(REBUILT_STORE) for test in judged_places(series).values()):
            return True
    return False


def _agent_writes_while_answering(runner: Runner) -> bool:
    return any(call.reply.wrote for call in runner.record.calls.values())


def _call_agent(runner: Runner, call: PreparedCall) -> Reply:
    """Make one call now, whether or not it is saved, and return the reply without saving it."""
    [(_, reply)] = runner.model.answer(deque([call.request]), runner.record.saved.budget)
    return runner.asker.read_reply(reply)


def _output_text(reply: Reply) -> str:
    """Return the reply's output in a form that is the same before and after saving."""
    return repr(redact(to_jsonable(reply.output)))
