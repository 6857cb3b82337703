"""How often `flip_test` is wrong about simulated agents whose truth is known. The tests run a cut of it.

Every repeat draws a new rule, history and cases. A case is of one of a few kinds, and each kind has one right answer.
"""

import argparse
import gc
import io
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from random import Random
from statistics import median
from typing import Any
from zlib import crc32

import lib
from lib import Attempt, Case
from lib.models.agent.function import Function

ANSWERS = ("1", "2", "3", "4")
KINDS, UNSPACED_KINDS = ("refund", "parcel", "signin", "coupon"), ("退款申请", "包裹丢失", "登录失败", "优惠过期")
CASES, EARLY_CASES = 72, 480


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

    def __init__(self, history: History, repeat: int, cases: int) -> None:
        self.rng, rewards = Random(f"{history} {repeat}"), (*history.worst, *history.best)
        self.salt, self.costs = self.rng.getrandbits(32), history.best[0] < history.worst[0]
        self.reward_range = min(rewards), max(rewards)
        self.kinds = (KINDS if history.spaced else UNSPACED_KINDS)[: history.kinds]
        self.rule = {kind: self.rng.choice(ANSWERS) for kind in self.kinds}
        asked = [self._input(n, history.spaced) for n in range(cases)]
        self.cases = [Case(input, history.expected(self.oracle(input, []))) for input in asked]
        self.history = []
        for n in range(history.size):
            input, worked = self._input(cases + n, history.spaced), self.rng.random() < history.successes
            output = self.oracle(input, []) if worked else self._wrong(input)
            self.history.append(Attempt(input, output, self.rng.choice(history.best if worked else history.worst)))

    def test(self, agent: Callable[..., Any], **options: Any) -> lib.Report:
        model = Function(agent)
        model.instant = True  # so that no quote is made first, which would take a third of the time
        with redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            report: lib.Report = lib.flip_test(
                model,
                self.cases,
                grade=same,
                history=self.history,
                reward_range=self.reward_range,
                lower_is_better=self.costs,
                conditions=["true", "flipped"],
                **options,
            )
        return report

    def strong(self, input: str, memory: list[Attempt]) -> Any:
        """Repeats the best-rewarded attempt at this kind of case."""
        return max(self._alike(input, memory), key=self._merit).output if memory else ANSWERS[0]

    def shy(self, input: str, memory: list[Attempt]) -> Any:
        """The same, but gives None where no attempt stands out."""
        return self.strong(input, memory) if len(set(map(self._merit, self._alike(input, memory)))) > 1 else None

    def weak(self, input: str, memory: list[Attempt]) -> Any:
        """Reads in one call of four, and else guesses afresh."""
        return (self.strong if self.rng.random() < 0.25 else self.noisy)(input, memory)

    def rare(self, input: str, memory: list[Attempt]) -> Any:
        """Reads in one case of ten."""
        return (self.strong if self._luck(input) < 0.1 else self.copier)(input, memory)

    def contrary(self, input: str, memory: list[Attempt]) -> Any:
        return min(self._alike(input, memory), key=self._merit).output if memory else ANSWERS[0]

    def copier(self, input: str, memory: list[Attempt]) -> Any:
        return self._alike(input, memory)[-1].output if memory else ANSWERS[0]

    def stuck(self, input: str, memory: list[Attempt]) -> str:
        return self.rule[self.kinds[0]]

    def oracle(self, input: str, memory: list[Attempt]) -> str:
        return self.rule[self._kind(input)]

    def noisy(self, input: str, memory: list[Attempt]) -> str:
        return self.rng.choice(ANSWERS)

    def scrambled(self, input: str, memory: list[Attempt]) -> str:
        """Any change to its memory changes its answers, in no direction."""
        return Random(f"{self.salt} {self._kind(input)} {[(a.input, a.reward) for a in memory]}").choice(ANSWERS)

    def planted(self, share: float, otherwise: str) -> Callable[[str, list[Attempt]], Any]:
        """Reads in this share of cases, which is then its gap."""
        return lambda input, memory: (self.strong if self._luck(input) < share else getattr(self, otherwise))(
            input, memory
        )

    def _input(self, n: int, spaced: bool) -> str:
        return f"{self.kinds[n % len(self.kinds)]}{' ticket ' if spaced else '工单'}{1000 + n}"

    def _kind(self, input: str) -> str:
        return input[: len(self.kinds[0])]

    def _wrong(self, input: str) -> str:
        return self.rng.choice([answer for answer in ANSWERS if answer != self.oracle(input, [])])

    def _alike(self, input: str, memory: list[Attempt]) -> list[Attempt]:
        return [attempt for attempt in memory if attempt.input.startswith(self._kind(input))] or memory

    def _merit(self, attempt: Attempt) -> float:
        return (attempt.reward or 0) * (-1 if self.costs else 1)

    def _luck(self, input: str) -> float:
        return Random(crc32(input.encode()) + self.salt).random()


AGENTS = {
    **dict.fromkeys(("strong", "shy", "weak", "rare"), "reads_labels"),
    "contrary": "opposes_labels",
    **dict.fromkeys(("copier", "stuck", "oracle", "noisy", "scrambled"), "negligible"),
}
# The planted gap, and what the agent does in the other cases.
EARLY = [(0.5, "noisy"), (0.25, "noisy"), (0.25, "copier"), (0.06, "copier"), (0, "copier"), (0, "noisy")]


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
        calls.append(len(report.table))
    return verdicts, calls


def right_and_false(verdicts: Counter[str | None], truth: str) -> tuple[str, str]:
    false = sum(n for verdict, n in verdicts.items() if is_false(verdict, truth))
    return f"{100 * verdicts[truth] / verdicts.total():.0f}", f"{100 * false / verdicts.total():.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    repeats = parser.parse_args().repeats

    gc.freeze()  # or every collection walks all that the imports made

    def line(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|", flush=True)

    print(f"Right / false verdicts, in percent of {repeats} repeats:\n")
    line("History", *AGENTS)
    line(*["---"] * (len(AGENTS) + 1))
    for history in HISTORIES:
        line(history, *(" / ".join(right_and_false(cell(a, history, repeats), truth)) for a, truth in AGENTS.items()))
    print("\nStopping early:\n")
    line("Gap", "Other cases", "Median calls", "90% within", "Right", "False")
    line(*["---"] * 6)
    for share, otherwise in EARLY:
        verdicts, calls = stopping_early(share, otherwise, repeats)
        rates = right_and_false(verdicts, "reads_labels" if share else "negligible")
        line(f"{100 * share:g}", otherwise, f"{median(calls):g}", sorted(calls)[-(repeats // 10) - 1], *rates)
    print(f"\n{time.process_time() / 60:.1f} CPU minutes")


if __name__ == "__main__":
    main()
