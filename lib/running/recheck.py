"""Is the agent still the one whose calls were saved? Its source can't tell: it has settings, helpers and a model."""

from collections import deque
from dataclasses import replace
from itertools import cycle, islice

from ..common.calls import Reply
from ..common.designs import Design
from ..common.notices import say
from ..conditions import PAIR
from ..experiments import Question
from ..plain import plain, text
from .asker import Asked
from .guards import Guards
from .runner import Runner
from .walk import Outcome, missing, seeds_of

REPEATED = 8  # saved calls that are asked again
# An agent that is only a little noisy often differs from one or two of its own saved replies.
CHANGED = 3


def check_agent(runner: Runner, design: Design, guards: Guards) -> None:
    earlier, code = runner.record.earlier, runner.model.code
    before = earlier[-1].header.card.code if earlier else None
    altered = bool(before and code and before.settings not in (None, code.settings))
    # Asking would build stores that no call needs, or add much to a short run, so those wait for a sign of change.
    if (runner.model.keeps_state or design.stop_early) and not altered:
        return
    chosen = _saved_pairs(runner, design)
    if not chosen or not runner.allowance.budget.fits(runner.model.quote([a.request for a in chosen] * 2).most):
        return
    runner.model.prepare([])
    now = {asked.id: _ask(runner, asked) for asked in chosen}
    differing = [asked for asked in chosen if now[asked.id] not in (None, _output(runner.record.replies[asked.id]))]
    if not differing:
        return
    counts = f"{len(differing)} of {len(chosen)} saved calls got another output when asked again"
    enough = len(differing) >= (CHANGED - 1 if altered else CHANGED)
    if not enough or any(_ask(runner, asked) != now[asked.id] for asked in islice(cycle(differing), REPEATED)):
        return say(f"{counts}, which may be noise. If the agent has changed, give a new version=.")
    first = differing[0]
    guards.refuse(
        "changed-agent",
        f"This is not the agent that was saved under this version: {counts}, and steadily so. For "
        f"{text(first.question.case.input)[:80]!r} it gave {_output(runner.record.replies[first.id])!s:.80}, and now "
        f"gives {now[first.id]!s:.80}. Give a new version=, or a name= if this is another agent.",
    )


def _saved_pairs(runner: Runner, design: Design) -> list[Asked]:
    """The last question of each of the first seeds, under both labels. A reader of labels can't match both."""
    narrow = replace(design, sizes=design.sizes[-1:], conditions=PAIR, loop_conditions=PAIR)
    seeds = seeds_of(narrow)[: REPEATED // 2]
    saved: dict[str, Asked] = {}

    def known(question: Question) -> Outcome | None:
        asked = runner.asker.ask(question)
        if not runner.record.reply_to(asked):
            return None
        saved[asked.id] = asked
        return (
            runner.record.outcome(question, runner.record.replies[asked.id]) if question.k is None else Outcome(None, 0)
        )

    missing(runner.walk.strands(seeds), known)
    return sorted(saved.values(), key=lambda asked: (-asked.question.trial, asked.question.seed))[:REPEATED]


def _ask(runner: Runner, asked: Asked) -> str | None:
    ((_, reply),) = runner.model.answer(deque([asked.request]), runner.allowance.budget)
    return _output(reply)


def _output(reply: Reply) -> str | None:
    return None if reply.status == "failed" else repr(plain(reply.output))
