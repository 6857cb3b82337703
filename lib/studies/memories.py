"""Which memory should be shipped? The candidates share one history, so that each costs one call a case."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from math import ceil, log2
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

from ..common import designs
from ..common.calls import Slot
from ..common.designs import MARGIN
from ..memory.words import folded
from ..conditions import PERFECT, Feedback
from ..errors import BadInput, Stopped
from ..memory import KEEP, PICK, Memory
from ..memory.embedding import Embed
from ..models import open_model
from ..own.cases import Grader, OwnHistory, OwnLoop, noted
from ..own.history import Spelling, entries_of, of_kind
from ..own.plans import FLIP, MOST_STORED
from ..plain import counted, digest, whole
from ..prompts import DEFAULT, FORMATS, template_for
from ..reporting.pasting import SPELLED
from ..reporting.search import NOTHING, MemorySearch, Search
from ..task import About, Attempt, Case, Entry
from .contest import NO_OPENING, Contest, Stage
from .learn import cases_of
from .study import AnyModel, Study, given

SIZES = (8, 16, 4)  # the earlier candidate wins a tie
GRID = list(product(PICK, SIZES, KEEP[:-1]))
FIRST_ROUND = 24  # cases at least, where there are that many: on fewer, luck would drop the best
MOST_ROUNDS = 4  # a fifth, on half as many cases, lost a memory 15 points ahead in one search of eight
FEWEST_CASES = 40
RETRY = "Once that is mended, ask again (--ask-again). Or give a function a new version=."


def find_memory(
    agent: AnyModel,
    cases: Iterable[Case] | None = None,
    *,
    grade: Grader | None = None,
    table: str | Path | pd.DataFrame | None = None,
    input: str | None = None,
    answer: str | None = None,
    history: Iterable[Attempt] | None = None,
    feedback: Feedback = PERFECT,
    memories: Iterable[Memory] | None = None,
    embed: Embed | None = None,
    most_cases: int = 1000,
    out: str | Path | None = None,
    version: object = None,
    cap: float | None = None,
    dry_run: bool = False,
    saved_only: bool = False,
    ask_again: bool = False,
    override: Iterable[str] = (),
    **options: Any,
) -> Any:
    """Search on half of the cases, and confirm the winner on the rest, against no memory and against the default.

    The cases are given as to `learn`. Without a `history`, the agent first makes one on other cases. It returns a
    Search; with `dry_run` its quote; with `saved_only` as much of it as `out` holds, or None.
    """
    if not isinstance(feedback, Feedback):
        raise BadInput(f"feedback= takes a Feedback, such as Feedback(rated=0.2), not {feedback!r}.")
    past = [] if history is None else entries_of(history)
    about, asked, grade = cases_of(cases, grade, table, input, answer, past, options)
    about = noted(about, *getattr(history, "notes", ()))
    tested, rest = _split(asked, past, whole("most_cases", most_cases, FEWEST_CASES, designs.MAX_SEEDS))
    model = open_model(agent, about.choices, FLIP.readout, **options, **given(version=version))
    if model.keeps_state:
        raise BadInput("A search hands each memory to the agent as a list, so it takes no new_memory= or remember=.")
    default = Memory(embed=embed)
    if memories is None:
        memories = [Memory(keep, pick, size, embed if pick == "similar" else None) for pick, size, keep in GRID]
        memories += [replace(default, format=name) for name in FORMATS if model.speaks]
    candidates, skipped = dict[str, Any](), {}
    for memory in (default, NOTHING, *of_kind(memories, Memory, "memories")):
        memory = NOTHING if memory.keep == "nothing" else memory
        if memory.format != DEFAULT and not model.speaks:
            raise BadInput(f"{model.name} writes its own prompt, so the format of {memory!r} would never reach it.")
        if template_for(about, memory.format).opening and not model.opens_replies:
            skipped[repr(memory)] = NO_OPENING
        elif candidates.setdefault(repr(memory), {"memory": memory})["memory"] != memory:
            raise BadInput(f"Two candidates are both written {memory!r}. Give their embed functions different names.")
    how = {"out": out, "cap": cap, "override": override, "margin": MARGIN}
    data: dict[str, Any] = {"about": about, "tested": tested, "grade": grade, "past": past, "rest": rest}
    contest = _Memories(model, candidates, [repr(NOTHING), repr(default)], skipped, how, feedback=feedback, **data)
    return contest.carry_out(dry_run, saved_only, ask_again)


def _split(cases: list[Case], past: list[Entry], most: int) -> tuple[list[Case], list[Case]]:
    """The cases to test on, each once so that the confirmation's are fresh; and those to make a history from."""
    distinct = list({folded(case.input): case for case in cases}.values())
    distinct, tried = Random("search").sample(distinct, len(distinct)), {folded(entry.input) for entry in past}
    # A tested case's attempts leave the history, of which half must stay.
    spared = {id(case) for case in [case for case in distinct if folded(case.input) in tried][len(tried) // 2 :]}
    tested = [case for case in distinct if id(case) not in spared][: most if past else min(most, len(distinct) // 2)]
    if len(tested) < FEWEST_CASES:
        raise BadInput(
            f"A search needs {FEWEST_CASES} different cases to test on, besides those of the history, but these "
            f"{len(cases):,} leave {len(tested)}. Give more; a few hundred can show a lift of ten points."
        )
    return tested, distinct[len(tested) :][: min(2 * len(tested), MOST_STORED)]


@dataclass(kw_only=True)
class _Memories(Contest):
    about: About
    tested: list[Case]
    grade: Grader
    feedback: Feedback
    past: list[Entry]  # the history that was given
    rest: list[Case]  # or else, the cases to make one from

    kind = MemorySearch
    unguarded = frozenset({"pilot"})  # the first round is one, and an agent may rightly give nothing with no memory

    def prepare(self) -> None:
        past, made = self.past or self._own_history(), not self.past
        spelled, asked = Spelling(past), {folded(case.input) for case in self.tested}
        rated = self.feedback.given(past, self.about.scale, Random("feedback-0"))  # as the loop's raters did
        kept = [e for e, true in zip(rated, past, strict=True) if not (made and true.reward is None)]
        self.history = [e._replace(original=spelled(e)) for e in kept if folded(e.input) not in asked]
        if not self.history:
            raise Stopped(f"The agent gave no answer that could be remembered. {self._fault}\n{RETRY}")
        written = [(entry.original.reward, entry.reward) for entry in (*past, *self.history) if entry.original]
        words = {word: number for word, number in written if isinstance(word, str) and number is not None}
        rewards = [self.about.scale.merit(entry.reward) for entry in self.history if entry.reward is not None]
        note = (
            f"All pick from one history of {counted(len(self.history), 'attempt')}"
            f"{', which the agent made itself with the default memory' * made}"
            f"{f', under simulated {self.feedback}' * (self.feedback != PERFECT)}: {len(rewards):,} are rated, "
            f"{sum(merit > 0.5 for merit in rewards):,} of them as successes."
        )
        spelling = [SPELLED + repr(words)] if words else []
        self.stages = self._stages(noted(self.about, note, *spelling))

    def _own_history(self) -> list[Entry]:
        """Until its loop has ended, the right answers stand in for it."""
        plan = designs.design(FLIP, only="loop", conditions="true", trials=len(self.rest))
        plan = replace(plan, name="history for a search", loop_seeds=range(1))
        task = OwnLoop(self.about, self.rest, self.grade, plan, retry=False, streams=True)
        loop = self.visit(super().study((task, plan), self.rivals[-1], feedback=self.feedback))
        self.known &= loop.complete
        if not self.known:
            return [Entry(case, case.answer, self.about.scale.best) for case in self.rest]
        past = []
        for trial, case in enumerate(task.sequence(0, plan.trials)):
            call = loop.record.calls[Slot("loop", 0, "true", None, trial)]
            reply = loop.record.replies.get(call.id or "", call.reply)
            output = ast.literal_eval(reply.literal) if reply.literal else reply.answer
            past.append(Entry(case, output, None if call.grade is None else self.about.scale.reward(call.grade)))
            self._fault = f"Its last reply was:\n{reply.error or reply.output}"
        return past

    def _stages(self, about: About) -> list[Stage]:
        n, sizes = len(self.tested), {each["memory"].size for each in self.candidates.values()}
        plan = replace(FLIP, seeds=range(n), sizes=(max(sizes),), conditions=("true",), orders=1, loop_seeds=())
        about = replace(about, shared_sizes=(0, *sorted(sizes)))
        task = OwnHistory(about, self.tested, self.history, self.grade, plan, "memory")
        rounds = max(min(ceil(log2(len(self.candidates) - 1)), int(log2(n / 2 / FIRST_ROUND)) + 1, MOST_ROUNDS), 1)
        ends = [0, *(n // 2 >> later for later in reversed(range(rounds))), n]
        # A search with other candidates is another search, though it finds the calls that they share.
        name = digest([list(self.candidates), task.about.fingerprint, ends], 6)
        names = [*[f"{self.kind.searching} {name}"] * rounds, f"{self.kind.confirming} {name}"]
        return [(task, replace(plan, name=names[i], seeds=range(*ends[i : i + 2]))) for i in range(rounds + 1)]

    def study(self, stage: Stage, name: str, **more: Any) -> Study:
        task, plan = stage
        return super().study((task, replace(plan, sizes=(self.candidates[name]["memory"].size,))), name)

    def check(self, search: Search) -> None:
        reasons = dict(zip(search.table.memory, search.table.reason, strict=True))
        if reason := reasons[repr(NOTHING)]:
            raise Stopped(f"A lift is measured from an empty memory, but with one {reason}. {RETRY}")
        if not search.ranked:
            raise Stopped(f"No memory could be tested. With the default, {reasons[self.rivals[-1]]}. {RETRY}")
        if not search.results.score.any():
            row = search.results.iloc[-1]
            raise Stopped(
                f"No answer was graded right, with any memory or none, so check the grader. For {row.input!r:.80} the "
                f"answer was {row.answer!r:.80}, and {row.gold!r:.80} was expected."
            )

    def found(self, rows: pd.DataFrame, lacking: list[str]) -> Search:
        search = MemorySearch(rows, self.skipped, MARGIN, lacking)
        search.memories = {name: each["memory"] for name, each in self.candidates.items()}
        search.history = [entry.original for entry in self.history if entry.original]
        return search
