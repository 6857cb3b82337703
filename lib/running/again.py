"""On a rerun: is the agent still the one whose calls were saved, and can its stores be rebuilt as they were?"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from ..analysis.controls import AGAIN, Probes
from ..analysis.series import each_series, tested
from ..conditions import PAIR
from ..errors import BadInput, Stopped
from ..hiding import hidden
from ..io.messages import say
from ..memory.words import WordIndex
from ..plain import dollars, plain, text
from ..schema.calls import CONTROL, Reply, Request
from .asker import Asked
from .budget import Work
from .runner import Runner

REPEATED = 8  # saved calls that are asked again
CHANGED = 3  # of them: an agent that is only a little noisy often differs from one or two of its own saved replies
STEADY = 3  # further asks, which must all agree before another output counts as a change


def to_replay(runner: Runner, saved: Sequence[Asked], lacking: Sequence[Request]) -> list[str]:
    """An agent that writes to its store as it answers can only go on from a store that was asked all over again."""
    unfinished = {request.owner for request in lacking} if _writes(runner) else ()
    return [asked.id for asked in saved if asked.request.owner in unfinished]


def chosen(runner: Runner, saved: Sequence[Asked], finished: bool) -> list[Asked]:
    """A few questions under both labels: a reader of labels can't give what a blind agent gave to both."""
    both: dict[tuple[object, ...], list[Asked]] = {}
    for asked in saved:
        question = asked.question
        if question.condition in PAIR and not (question.voted and question.condition == "flipped"):  # the same call
            both.setdefault((question.k, question.seed, question.trial), []).append(asked)
    pairs, replies, loops = list(both.values()), runner.record.saved.replies, all(k is None for k, _, _ in both)
    if runner.model.keeps_state and pairs:  # as few stores as can be, asked in their first order
        from_start = _writes(runner) or (finished and not loops)
        owner = pairs[0 if from_start else -1][0].request.owner
        pairs = [pair for pair in pairs if pair[0].request.owner == owner]
        if from_start or not loops:
            return [
                asked for pair in (pairs[: REPEATED // 2] if from_start else pairs[-REPEATED // 2 :]) for asked in pair
            ]
    if loops:  # whose two memories differ, and in the end a copier gives what a reader does
        telling = sorted(
            (asked for pair in pairs for asked in pair), key=lambda asked: not _after_a_failure(runner, asked)
        )
        return sorted(telling[:REPEATED], key=lambda asked: asked.question.trial)
    pairs.sort(key=lambda pair: -len({_said(replies[asked.id]) for asked in pair}))  # those that the flip changed
    return [asked for pair in pairs[: REPEATED // 2] for asked in pair]


def quote(runner: Runner, again: Sequence[Asked]) -> Work:
    requests = [asked.request for asked in again]
    work = runner.priced(requests + requests[-1:] * CHANGED * STEADY)
    return replace(work, checks=work.calls, at_most=bool(again))


def check(runner: Runner, again: Sequence[Asked]) -> None:
    record, needed = runner.record, runner.priced([asked.request for asked in again]).most
    if not runner.record.saved.budget.fits(needed):
        raise Stopped(
            f"A rerun first checks that the agent hasn't changed, which needs {dollars(needed)} of room under the cap. "
            "Raise the cap, or read the saved results with load()."
        )
    changed, noisy = list[tuple[Asked, Reply]](), runner.model.keeps_state and _stores_are_lucky(runner)
    for asked in again:
        saved, now = record.saved.replies[asked.id], _ask(runner, asked)
        control = asked.question._replace(condition=f"{CONTROL}{AGAIN} {asked.question.condition}")
        grade = record.save(asked._replace(id=f"{asked.id}-{AGAIN}", question=control), now).grade
        regraded = saved.literal == "" and grade != record.outcome(asked, saved).grade
        if now.status != "failed" and (regraded or _said(now) != _said(saved)):
            changed.append((asked, now))
            if not noisy and len(changed) <= CHANGED:
                noisy = any(_said(_ask(runner, asked)) != _said(now) for _ in range(STEADY))
    for owner in {asked.request.owner for asked in again}:
        runner.asker.let_go(owner)
    counts = f"{len(changed)} of {len(again)} saved calls got another output or grade when asked again"
    if len(changed) >= min(CHANGED, len(again)) > 0 and not noisy:
        asked, now = changed[0]
        runner.guards.stop(
            "changed-agent",
            f"This is not the agent that was saved under this version: {counts}, and steadily so. For "
            f"{text(asked.question.case.input)[:80]!r} it gave {_said(record.saved.replies[asked.id]):.80}, and now "
            f"gives {_said(now):.80}. Give a new version=, or a name= if this is another agent.",
            BadInput,
        )
    elif changed:
        say(f"{counts}, which may be noise. If the agent has changed, give a new version=.")


def _after_a_failure(runner: Runner, asked: Asked) -> bool:
    """Is the attempt most like the case shown as a failure?"""
    if len(asked.memory) <= 3:
        return False
    latest_first = asked.memory[::-1]
    similarities = WordIndex(text(shown.input) for shown in latest_first).similarities(text(asked.question.case.input))
    reward = latest_first[similarities.argmax()].reward
    return reward is not None and not runner.record.task.about.scale.succeeded(reward)


def _stores_are_lucky(runner: Runner) -> bool:
    every = each_series(runner.record.table())
    return any(Probes(asked).failed("twin") for series in every for asked in tested(series).values())


def _writes(runner: Runner) -> bool:
    return any(call.reply.wrote for call in runner.record.calls.values())


def _ask(runner: Runner, asked: Asked) -> Reply:
    ((_, reply),) = runner.model.answer(deque([asked.request]), runner.record.saved.budget)
    return runner.asker.read(reply)


def _said(reply: Reply) -> str:
    return repr(hidden(plain(reply.output)))
