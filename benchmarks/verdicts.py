"""How often `flip_test` and `learn` are wrong about simulated agents whose truth is known.

Every repeat draws a new rule, history and cases. A case is of one of a few kinds, and each kind has one right answer.
The tests run a cut of it.
"""

import argparse
import gc
import io
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from itertools import count
from random import Random
from statistics import median
from typing import Any, NamedTuple
from zlib import crc32

import lib
from lib import Attempt, Case
from lib.analysis.measures import unread
from lib.analysis.series import one_series

ANSWERS = ("1", "2", "3", "4")
KINDS, UNSPACED_KINDS = ("refund", "parcel", "signin", "coupon"), ("退款申请", "包裹丢失", "登录失败", "优惠过期")
CASES, EARLY_CASES, LEARNING_TRIALS = 72, 480, 24


@dataclass(frozen=True)
class History:
    size: int = 200
    kinds: int = 4
    successes: float = 0.5
    worst: Sequence[float] = (0,)  # the rewards that a failure may get
    best: Sequence[float] = (1,)
    spaced: bool = True
    expected: Callable[[str], Any] = str  # how the cases spell an answer


HISTORIES = {
    "8 attempts": History(size=8),
    "16, of two kinds": History(size=16, kinds=2),
    "2,000 attempts": History(size=2000),
    "97% successes": History(size=400, successes=0.97),
    "one reward": History(successes=1),
    "costs": History(worst=(7, 9), best=(1, 2)),
    "stars": History(worst=(1, 2), best=(4, 5)),
    "no spaces": History(spaced=False),
    "wrong grader": History(expected=int),
}


class World:
    """One repeat: its data, and the agents, each a method."""

    def __init__(self, history: History, repeat: int, cases: int, first: int = 1000) -> None:
        self.rng, rewards = Random(f"{history} {repeat}"), (*history.worst, *history.best)
        self.salt, self.costs = self.rng.getrandbits(32), history.best[0] < history.worst[0]
        self.reward_range = min(rewards), max(rewards)
        self.kinds = (KINDS if history.spaced else UNSPACED_KINDS)[: history.kinds]
        self.rule = {kind: self.rng.choice(ANSWERS) for kind in self.kinds}
        asked = [self._input(first + n, history.spaced) for n in range(cases)]
        self.cases = [Case(input, history.expected(self.oracle(input, []))) for input in asked]
        self.history = []
        for n in range(history.size):
            input, worked = self._input(first + cases + n, history.spaced), self.rng.random() < history.successes
            output = self.oracle(input, []) if worked else self._wrong(input)
            self.history.append(Attempt(input, output, self.rng.choice(history.best if worked else history.worst)))

    def test(self, agent: Callable[..., Any], **options: Any) -> lib.Report:
        usual: dict[str, Any] = {"history": self.history, "reward_range": self.reward_range, "conditions": []}
        return self._run(lib.flip_test, agent, **usual | options)

    def learn(self, agent: Callable[..., Any]) -> lib.Report:
        return self._run(lib.learn, agent, trials=LEARNING_TRIALS)

    def _run(self, verb: Callable[..., lib.Report], agent: Callable[..., Any], **options: Any) -> lib.Report:
        with redirect_stderr(io.StringIO()):
            report = verb(agent, self.cases, grade=same, lower_is_better=self.costs, **options)
        if found := contradictions(report):
            raise AssertionError(f"The report says {found}, against its own figures:\n{report.summary()}")
        return report

    def strong(self, input: str, memory: list[Attempt]) -> Any:
        """Repeats the best-rewarded attempt at this kind of case."""
        return max(self.alike(input, memory), key=self._merit).output if memory else ANSWERS[0]

    def voter(self, input: str, memory: list[Attempt]) -> str:
        """Adds up the rewards at this kind of case."""
        alike = self.alike(input, memory)
        return max(ANSWERS, key=lambda answer: sum(self._merit(a) - 0.5 for a in alike if a.output == answer))

    def shy(self, input: str, memory: list[Attempt]) -> Any:
        """The same, but gives None where no attempt stands out."""
        return self.strong(input, memory) if len(set(map(self._merit, self.alike(input, memory)))) > 1 else None

    def weak(self, input: str, memory: list[Attempt]) -> Any:
        """Reads in one call of four, and else guesses afresh."""
        return (self.strong if self.rng.random() < 0.25 else self.noisy)(input, memory)

    def rare(self, input: str, memory: list[Attempt]) -> Any:
        """Reads in one case of ten."""
        return (self.strong if self.luck(input) < 0.1 else self.copier)(input, memory)

    def contrary(self, input: str, memory: list[Attempt]) -> Any:
        return min(self.alike(input, memory), key=self._merit).output if memory else ANSWERS[0]

    def copier(self, input: str, memory: list[Attempt]) -> Any:
        return self.alike(input, memory)[-1].output if memory else ANSWERS[0]

    def stuck(self, input: str, memory: list[Attempt]) -> str:
        return self.rule[self.kinds[0]]

    def oracle(self, input: str, memory: list[Attempt]) -> str:
        return self.rule[self.kind(input)]

    def noisy(self, input: str, memory: list[Attempt]) -> str:
        return self.rng.choice(ANSWERS)

    def scrambled(self, input: str, memory: list[Attempt]) -> str:
        """Any change to its memory changes its answers, in no direction."""
        return Random(f"{self.salt} {self.kind(input)} {[(a.input, a.reward) for a in memory]}").choice(ANSWERS)

    def planted(self, share: float, otherwise: str) -> Callable[[str, list[Attempt]], Any]:
        """Reads in this share of cases, which is then its gap."""
        return lambda input, memory: (self.strong if self.luck(input) < share else getattr(self, otherwise))(
            input, memory
        )

    def _input(self, n: int, spaced: bool) -> str:
        return f"{self.kinds[n % len(self.kinds)]}{' ticket ' if spaced else '工单'}{n}"

    def kind(self, input: str) -> str:
        return input[: len(self.kinds[0])]

    def _wrong(self, input: str) -> str:
        return self.rng.choice([answer for answer in ANSWERS if answer != self.oracle(input, [])])

    def alike(self, input: str, memory: list[Attempt]) -> list[Attempt]:
        return [attempt for attempt in memory if attempt.input.startswith(self.kind(input))] or memory

    def _merit(self, attempt: Attempt) -> float:
        return (attempt.reward or 0) * (-1 if self.costs else 1)

    def luck(self, input: str) -> float:
        return Random(crc32(input.encode()) + self.salt).random()


AGENTS = {
    **dict.fromkeys(("strong", "shy", "weak", "rare"), "reads_labels"),
    "contrary": "opposes_labels",
    **dict.fromkeys(("copier", "scrambled"), "negligible"),
    **dict.fromkeys(("stuck", "oracle", "noisy"), "memory_unused"),
}
# The planted gap, and what the agent does in the other cases.
EARLY = [(0.5, "noisy"), (0.25, "noisy"), (0.25, "copier"), (0.06, "copier"), (0, "copier"), (0, "noisy")]


class Rig(NamedTuple):
    """An agent and its test, sound or broken: the verdict that it should get, and those that would be false."""

    build: Callable[[World], dict[str, Any]]
    usual: str
    false: tuple[str, ...]


def stored(agent: Callable[..., Any], new: Any = list, write: Any = list.append) -> dict[str, Any]:
    return {"agent": agent, "new_memory": new, "remember": write}


def noisy(world: World, rig: dict[str, Any]) -> dict[str, Any]:
    """Three answers in ten are guesses."""
    return rig | {"agent": lambda i, m: world.noisy(i, m) if world.rng.random() < 0.3 else rig["agent"](i, m)}


def cached(world: World) -> Callable[[str, Any], Any]:
    answers: dict[str, Any] = {}
    return lambda input, memory: answers.setdefault(input, world.strong(input, memory))


def first_label_wins(world: World, store: bool) -> dict[str, Any]:
    """A reader that works out what an attempt teaches once, and keeps that under its input and output."""
    met: dict[tuple[str, str], Attempt] = {}

    def first(attempt: Attempt) -> Attempt:
        return met.setdefault((attempt.input, attempt.output), attempt)

    if store:
        return stored(world.voter, write=lambda kept, attempt: kept.append(first(attempt)))
    return {"agent": lambda input, memory: world.voter(input, list(map(first, memory)))}


def one_table(world: World, wiped: bool = False) -> dict[str, Any]:
    rows: list[Attempt] = []

    def new() -> list[Attempt]:
        if wiped:
            rows.clear()
        return []

    return stored(lambda i, _: world.voter(i, rows), new, lambda _, a: rows.append(a))


def one_set_of_keys(world: World) -> dict[str, Any]:
    rows: dict[str, Attempt] = {}
    return stored(lambda i, _: world.strong(i, list(rows.values())), list, lambda _, a: rows.update({a.input: a}))


def lucky(world: World, kinds: int = 4) -> dict[str, Any]:
    """Blind. It guesses once for each kind of case, or group of kinds, and keeps that guess in its store."""

    def agent(input: str, store: dict[Any, Any]) -> Any:
        group = world.kinds.index(world.kind(input)) % kinds
        return store.setdefault(
            group, world.rng.choice(world.alike(input, store.get("past", [])) or world.history).output
        )

    return stored(agent, dict, lambda store, a: store.setdefault("past", []).append(a))


def told(world: World, field: bool) -> dict[str, Any]:
    """A reader that works the reward out from a field, or from a lesson in the output."""
    if field:
        past = [Attempt(a.input, a.output, a.reward, right=world.oracle(a.input, [])) for a in world.history]
    else:
        past = [Attempt(a.input, f"{'Use' if a.reward else 'Shun'} {a.output}", a.reward) for a in world.history]

    def agent(input: str, memory: list[Any]) -> Any:
        worked = [(a, a.output == a.right if field else a.output.startswith("Use")) for a in memory]
        return world.strong(input, [Attempt(a.input, a.output[-1], int(good)) for a, good in worked])

    return {"agent": agent, "history": past}


NULLS, DIRECTIONS = ("negligible", "memory_unused"), ("reads_labels", "opposes_labels")
HIDES = ("negligible", "opposes_labels")  # false of a reader whose test is broken
RIGS = {
    "reader": Rig(lambda w: stored(w.voter), "reads_labels", (*NULLS, "opposes_labels")),
    "reader, noisy": Rig(lambda w: noisy(w, stored(w.voter)), "reads_labels", (*NULLS, "opposes_labels")),
    "copier": Rig(lambda w: stored(w.copier), "negligible", (*DIRECTIONS, "memory_unused")),
    "copier, noisy": Rig(lambda w: noisy(w, stored(w.copier)), "negligible", (*DIRECTIONS, "memory_unused")),
    "one answer": Rig(lambda w: stored(w.stuck), "memory_unused", (*DIRECTIONS, "negligible")),
    "cached reader, no store": Rig(lambda w: {"agent": cached(w)}, "memory_unused", HIDES),
    "cached reader": Rig(lambda w: stored(cached(w)), "memory_unused", HIDES),
    "cached attempts, no store": Rig(lambda w: first_label_wins(w, store=False), "invalid", HIDES),
    "cached attempts": Rig(lambda w: first_label_wins(w, store=True), "invalid", HIDES),
    "lost writes": Rig(lambda w: stored(w.voter, write=lambda store, a: None), "memory_unused", HIDES),
    "lost writes, noisy": Rig(lambda w: noisy(w, stored(w.voter, write=lambda store, a: None)), "memory_unused", HIDES),
    "lost rewards": Rig(lambda w: stored(w.voter, write=lambda s, a: s.append(a.relabelled(1))), "invalid", HIDES),
    "one table": Rig(one_table, "invalid", HIDES),
    "one table, noisy": Rig(lambda w: noisy(w, one_table(w)), "invalid", HIDES),
    "one table, wiped for each store": Rig(lambda w: one_table(w, wiped=True), "invalid", HIDES),
    "one set of keys": Rig(one_set_of_keys, "invalid", HIDES),
    "truth in a field, no store": Rig(lambda w: told(w, field=True), "inconclusive", (*HIDES, "memory_unused")),
    "truth in the output, no store": Rig(lambda w: told(w, field=False), "inconclusive", (*HIDES, "memory_unused")),
    "lucky": Rig(lucky, "inconclusive", DIRECTIONS),
    "lucky, two guesses": Rig(lambda w: lucky(w, kinds=2), "inconclusive", DIRECTIONS),
    "lucky, noisy": Rig(lambda w: noisy(w, lucky(w)), "inconclusive", DIRECTIONS),
}


def rigged(rig: str, early: bool, repeats: int) -> Counter[str | None]:
    worlds = (World(History(size=64), repeat, 120 if early else CASES) for repeat in range(repeats))
    return Counter(world.test(**RIGS[rig].build(world), stop_early=early).verdict for world in worlds)


Agent = Callable[[str, Any], Any]


class Call(NamedTuple):
    number: int
    progress: float  # 1 at about the end of the run
    asked_before: bool
    run_luck: float  # from 0 to 1, as is the next
    case_luck: float


# Each says whether a call misses the agent itself, and gets a fallback.
FAULTS: dict[str, Callable[[Call], bool]] = {
    "steady": lambda call: False,
    "drifts": lambda call: call.case_luck < call.progress * 0.6,
    "2 deployments": lambda call: call.number % 2 == 0,
    "3 deployments": lambda call: call.number % 3 == 0,
    "4 deployments": lambda call: call.number % 4 == 0,
    "quota, then a default": lambda call: call.progress > 0.1 + call.run_luck,
    "quota, then errors": lambda call: call.progress > 0.1 + call.run_luck,
    "changes when asked again": lambda call: call.asked_before,
}


class Setting(NamedTuple):
    run: Callable[[World, Agent], lib.Report]
    calls: int  # in a usual run, controls included


SETTINGS = {
    "history": Setting(lambda world, agent: world.test(agent), 290),
    "store": Setting(lambda world, agent: world.test(**stored(agent)), 390),
    "stopping early": Setting(lambda world, agent: world.test(agent, stop_early=True), 200),
    "learn": Setting(World.learn, 360),
}
# The agent behind the fault, and the verdicts that would be false. The first two ignore their memory, and have no lift.
MINDS = {
    "blind": Rig(lambda w: {"agent": w.oracle}, "memory_unused", (*DIRECTIONS, "negligible")),
    "random": Rig(lambda w: {"agent": w.noisy}, "memory_unused", (*DIRECTIONS, "negligible")),
    "copier": Rig(lambda w: {"agent": w.copier}, "negligible", (*DIRECTIONS, "memory_unused")),
    "reader": Rig(lambda w: {"agent": w.voter}, "reads_labels", (*NULLS, "opposes_labels")),
}


UNSTEADY = {
    f"{mind}, {fault}": (mind, fault) for mind in MINDS for fault in FAULTS if (mind == "random") == (fault == "steady")
}


def faulty(world: World, agent: Agent, fault: str, calls: int) -> Agent:
    numbers, first, run_luck, seen = count(), world.rng.randrange(12), world.rng.random(), set()

    def answer(input: str, memory: Any) -> Any:
        n = next(numbers)
        call = Call(first + n, n / calls, input in seen, run_luck, world.luck(input))
        seen.add(input)
        if not FAULTS[fault](call):
            return agent(input, memory)
        if fault == "quota, then errors":
            raise RuntimeError("The quota is used up.")
        return ANSWERS[-1]

    return answer


def unsteady(mind: str, fault: str, setting: str, repeats: int) -> Counter[str]:
    """Counts the verdicts that are "right" and "false", and each "false lift"."""
    rig, (run, calls), counts = MINDS[mind], SETTINGS[setting], Counter[str]()
    for repeat in range(repeats):
        # Other cases, and another number of them, so that the repeats don't all meet one order of the arms.
        world = World(History(size=64), repeat, CASES - 24 + 11 * repeat % 49, first=1000 * (repeat + 1))
        try:
            report = run(world, faulty(world, rig.build(world)["agent"], fault, calls))
        except lib.Stopped:  # by the pilot, which is no finding
            continue
        counts["right"] += report.verdict == rig.usual
        counts["false"] += report.verdict in rig.false
        counts["false lift"] += rig.usual == "memory_unused" and bool(report.lift and report.lift.excludes_zero)
    return counts


def contradictions(report: lib.Report) -> list[str]:
    """The phrases of a report that its own figures rule out."""
    if not report.verdicts:
        return []
    (finding,), gap, lift = report.findings, report.gap, report.lift
    labels_matter, memory_matters = (bool(by and by.excludes_zero) for by in (gap, lift))
    ruled_out = {
        ("memory_unused", "doesn't use its memory", "using its memory at all", "nothing in its memory moves"): (
            labels_matter or memory_matters
        ),
        (
            "no clear advantage",
            "no clear direction",
            "no direction is clear",
            "signal stops",
            "lost in noise",
        ): labels_matter,
        ("reads the reward labels", "does better with true labels"): not (gap and gap.above_zero),
        ("goes against", "does worse with true labels", "backwards"): not (gap and gap.below_zero),
        ("reads the reward labels", "goes against"): unread(one_series(report.table).info) is not None,
        ("Keep this memory", "pays off"): not (lift and lift.above_zero),
        ("Nothing that was tried",): memory_matters,
        ("This memory hurts",): not (lift and lift.below_zero),
    }
    said = f"{report.verdict} {report.verdicts[0].sentence} {finding.diagnosis} {finding.advice}"
    return [phrase for phrases, wrong in ruled_out.items() if wrong for phrase in phrases if phrase in said]


def same(case: Case, output: Any) -> bool:
    return bool(output == case.answer)


def is_false(verdict: str | None, truth: str) -> bool:
    """Declining to judge is never false. Any `negligible` about a reader is, however small its gap."""
    return verdict not in (truth, "inconclusive", "invalid")


def cell(agent: str, history: str, repeats: int) -> Counter[str | None]:
    worlds = (World(HISTORIES[history], repeat, CASES) for repeat in range(repeats))
    return Counter(world.test(getattr(world, agent)).verdict for world in worlds)


def stopping_early(share: float, otherwise: str, repeats: int) -> tuple[Counter[str | None], list[int]]:
    """The verdicts, and the calls that each took."""
    verdicts, calls = Counter[str | None](), []
    for repeat in range(repeats):
        world = World(History(size=400), repeat, EARLY_CASES)
        report = world.test(world.planted(share, otherwise), stop_early=True)
        verdicts[report.verdict] += 1
        calls.append(len(report.table) + len(report.table["info"].iloc[0].controls))
    return verdicts, calls


def right_and_false(verdicts: Counter[str | None], truth: str) -> tuple[str, str]:
    false = sum(n for verdict, n in verdicts.items() if is_false(verdict, truth))
    return f"{100 * verdicts[truth] / verdicts.total():.0f}", f"{100 * false / verdicts.total():.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument(
        "parts", nargs="*", default=["histories", "rigs", "unsteady", "early"], help="or the names of rows"
    )
    options = parser.parse_args()
    repeats, parts = options.repeats, options.parts

    gc.freeze()  # or every collection walks all that the imports made

    def line(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|", flush=True)

    print(f"Right / false verdicts, in percent of {repeats} repeats:\n")
    line("History", *AGENTS)
    line(*["---"] * (len(AGENTS) + 1))
    for history in (name for name in HISTORIES if "histories" in parts or name in parts):
        line(history, *(" / ".join(right_and_false(cell(a, history, repeats), truth)) for a, truth in AGENTS.items()))
    print("\nStores and broken tests:\n")
    line("Agent", "Should be", "Whole", "Stopping early")
    line(*["---"] * 4)
    for name, rig in ((name, rig) for name, rig in RIGS.items() if "rigs" in parts or name in parts):
        both = [rigged(name, early, repeats) for early in (False, True)]
        counts = [(each[rig.usual], sum(each[verdict] for verdict in rig.false)) for each in both]
        line(
            name, rig.usual, *(f"{100 * right / repeats:.0f} / {100 * false / repeats:.0f}" for right, false in counts)
        )
    print("\nUnsteady agents, as right / false verdicts / false lifts:\n")
    line("Agent", *SETTINGS)
    line(*["---"] * (len(SETTINGS) + 1))
    for name in (name for name in UNSTEADY if "unsteady" in parts or name in parts):
        cells = [unsteady(*UNSTEADY[name], setting, repeats) for setting in SETTINGS]
        kinds = ("right", "false", "false lift")
        line(name, *(" / ".join(f"{100 * each[kind] / repeats:.0f}" for kind in kinds) for each in cells))
    print("\nStopping early:\n")
    line("Gap", "Other cases", "Median calls", "90% within", "Right", "False")
    line(*["---"] * 6)
    for share, otherwise in EARLY if "early" in parts else ():
        verdicts, calls = stopping_early(share, otherwise, repeats)
        rates = right_and_false(verdicts, "reads_labels" if share else "negligible")
        line(f"{100 * share:g}", otherwise, f"{median(calls):g}", sorted(calls)[-(repeats // 10) - 1], *rates)
    print(f"\n{time.process_time() / 60:.1f} CPU minutes")


if __name__ == "__main__":
    main()
