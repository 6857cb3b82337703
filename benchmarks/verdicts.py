"""This benchmark measures how often `flip_test` and `learn` are wrong about simulated agents whose truth is known.

Each repeat has a new random rule, history and cases. A case is of one of a few kinds, and each kind has one right
answer. The benchmark also fails if the words of any report contradict its numbers. The tests run a small part of it.

It has four parts:

    histories  simple agents on tiny, lopsided and oddly scaled histories
    rigs       agents with stores, and tests that are broken
    unsteady   agents that change while they are being tested
    early      tests that stop as soon as their verdict is clear
"""

import argparse
import gc
import io
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import partial
from itertools import count, product
from random import Random
from statistics import median
from typing import Any, NamedTuple
from zlib import crc32

import lib
from lib import Attempt, Case

from .claims import contradictions

ANSWERS = ("1", "2", "3", "4")
KINDS = ("refund", "parcel", "signin", "coupon")
UNSPACED_KINDS = ("退款申请", "包裹丢失", "登录失败", "优惠过期")  # in a language that has no spaces between words
CASES = 72
EARLY_CASES = 480
LEARNING_TRIALS = 24

Agent = Callable[[str, Any], Any]
Verdicts = Counter[str | None]


def is_right(case: Case, output: Any) -> bool:
    """Say whether the output is the case's right answer."""
    return bool(output == case.answer)


@dataclass(frozen=True)
class History:
    """A History describes the past attempts to generate. Its repr seeds them, so renaming a field changes the data."""

    size: int = 200
    kinds: int = 4  # of case
    successes: float = 0.5  # as a share of the attempts
    worst: Sequence[float] = (0,)  # the rewards that a failure may get
    best: Sequence[float] = (1,)  # the rewards that a success may get
    spaced: bool = True  # whether the inputs have spaces between their words
    expected: Callable[[str], Any] = str  # the type of the cases' answers; with int, no output ever matches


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
    """This holds one repeat's rule, cases and history. Its methods that take an input and a memory are the agents."""

    def __init__(self, history: History, repeat: int, cases: int, first_ticket: int = 1000) -> None:
        self.rng = Random(f"{history} {repeat}")
        self.salt = self.rng.getrandbits(32)
        self.lower_is_better = history.best[0] < history.worst[0]
        rewards = (*history.worst, *history.best)
        self.reward_range = min(rewards), max(rewards)
        self.kinds = (KINDS if history.spaced else UNSPACED_KINDS)[: history.kinds]
        self.rule = {kind: self.rng.choice(ANSWERS) for kind in self.kinds}

        inputs = [self._ticket(first_ticket + n, history.spaced) for n in range(cases)]
        self.cases = [Case(input, history.expected(self.right_answer(input))) for input in inputs]
        self.history = []
        for n in range(history.size):
            input = self._ticket(first_ticket + cases + n, history.spaced)
            if self.rng.random() < history.successes:
                attempt = Attempt(input, self.right_answer(input), self.rng.choice(history.best))
            else:
                attempt = Attempt(input, self._wrong_answer(input), self.rng.choice(history.worst))
            self.history.append(attempt)

    def test(self, agent: Callable[..., Any], **options: Any) -> lib.Report:
        """Run `lib.flip_test` on the agent, with this history unless the options give another."""
        defaults: dict[str, Any] = {"history": self.history, "reward_range": self.reward_range, "conditions": []}
        return self._run(lib.flip_test, agent, **defaults | options)

    def learn(self, agent: Callable[..., Any]) -> lib.Report:
        """Run `lib.learn` on the agent."""
        return self._run(lib.learn, agent, trials=LEARNING_TRIALS)

    def _run(self, experiment: Callable[..., lib.Report], agent: Callable[..., Any], **options: Any) -> lib.Report:
        with redirect_stderr(io.StringIO()):
            report = experiment(agent, self.cases, grade=is_right, lower_is_better=self.lower_is_better, **options)
        if false_claims := contradictions(report):
            raise AssertionError(f"The report claims {false_claims}, against its own numbers:\n{report.summary()}")
        return report

    # These agents read the reward labels.

    def strong(self, input: str, memory: list[Attempt]) -> Any:
        """Repeat the output with the best reward for this kind of case."""
        if not memory:
            return ANSWERS[0]
        return max(self.similar(input, memory), key=self._merit).output

    def voter(self, input: str, memory: list[Attempt]) -> str:
        """Give the answer whose successes most outnumber its failures for this kind of case."""
        similar = self.similar(input, memory)

        def votes(answer: str) -> float:
            return sum(self._merit(attempt) - 0.5 for attempt in similar if attempt.output == answer)

        return max(ANSWERS, key=votes)

    def shy(self, input: str, memory: list[Attempt]) -> Any:
        """Answer like `strong`, but return None if all the similar attempts have the same reward."""
        rewards = set(map(self._merit, self.similar(input, memory)))
        return self.strong(input, memory) if len(rewards) > 1 else None

    def weak(self, input: str, memory: list[Attempt]) -> Any:
        """Read the labels in a random quarter of the calls, and otherwise guess."""
        agent = self.strong if self.rng.random() < 0.25 else self.noisy
        return agent(input, memory)

    def rare(self, input: str, memory: list[Attempt]) -> Any:
        """Read the labels in a fixed tenth of the cases, and otherwise copy."""
        return self.partial_reader(0.1, "copier")(input, memory)

    def contrary(self, input: str, memory: list[Attempt]) -> Any:
        """Repeat the output with the worst reward for this kind of case."""
        if not memory:
            return ANSWERS[0]
        return min(self.similar(input, memory), key=self._merit).output

    def partial_reader(self, share: float, otherwise: str) -> Agent:
        """Return an agent that reads the labels in this share of the cases, which is therefore its true gap.

        In the other cases it answers like the agent that `otherwise` names.
        """

        def agent(input: str, memory: list[Attempt]) -> Any:
            chosen = self.strong if self.luck(input) < share else getattr(self, otherwise)
            return chosen(input, memory)

        return agent

    # These agents gain nothing from the labels.

    def copier(self, input: str, memory: list[Attempt]) -> Any:
        """Repeat the last output for this kind of case, whatever its reward."""
        return self.similar(input, memory)[-1].output if memory else ANSWERS[0]

    def stuck(self, input: str, memory: list[Attempt]) -> str:
        """Always give the same answer."""
        return self.rule[self.kinds[0]]

    def oracle(self, input: str, memory: list[Attempt]) -> str:
        """Always give the right answer, without looking at the memory."""
        return self.right_answer(input)

    def noisy(self, input: str, memory: list[Attempt]) -> str:
        """Guess at random."""
        return self.rng.choice(ANSWERS)

    def scrambled(self, input: str, memory: list[Attempt]) -> str:
        """Give an arbitrary answer, which any change to the memory may change."""
        shown = [(attempt.input, attempt.reward) for attempt in memory]
        return Random(f"{self.salt} {self.kind(input)} {shown}").choice(ANSWERS)

    # The agents share these helpers.

    def kind(self, input: str) -> str:
        """Return the kind of a case, which is how its input starts."""
        return input[: len(self.kinds[0])]

    def right_answer(self, input: str) -> str:
        """Return the answer that the rule gives for this input."""
        return self.rule[self.kind(input)]

    def similar(self, input: str, memory: list[Attempt]) -> list[Attempt]:
        """Return the attempts at the same kind of case, or the whole memory if it has none."""
        return [attempt for attempt in memory if attempt.input.startswith(self.kind(input))] or memory

    def luck(self, input: str) -> float:
        """Return a random number from 0 to 1 that is always the same for this input."""
        return Random(crc32(input.encode()) + self.salt).random()

    def _ticket(self, number: int, spaced: bool) -> str:
        kind = self.kinds[number % len(self.kinds)]
        return f"{kind} ticket {number}" if spaced else f"{kind}工单{number}"

    def _wrong_answer(self, input: str) -> str:
        return self.rng.choice([answer for answer in ANSWERS if answer != self.right_answer(input)])

    def _merit(self, attempt: Attempt) -> float:
        """Return the attempt's reward, with its sign set so that higher is always better."""
        reward = attempt.reward or 0
        return -reward if self.lower_is_better else reward


# Part 1, "histories": simple agents on awkward histories.

# The true verdict for each agent, by the name of its method.
AGENTS = {
    **dict.fromkeys(("strong", "shy", "weak", "rare"), "reads_labels"),
    "contrary": "opposes_labels",
    **dict.fromkeys(("copier", "scrambled"), "negligible"),
    **dict.fromkeys(("stuck", "oracle", "noisy"), "memory_unused"),
}


def verdicts_on_history(agent: str, history: str, repeats: int) -> Verdicts:
    """Count the verdicts that one of AGENTS gets on one of HISTORIES."""
    worlds = (World(HISTORIES[history], repeat, CASES) for repeat in range(repeats))
    return Counter(world.test(getattr(world, agent)).verdict for world in worlds)


def is_false(verdict: str | None, truth: str) -> bool:
    """Say whether a verdict is false.

    Declining to judge is never false. Calling a reader of labels negligible always is, however small its gap.
    """
    return verdict not in (truth, "inconclusive", "invalid")


# Part 2, "rigs": agents with stores, and tests that are broken in ways that the controls should catch.

Arguments = dict[str, Any]  # for `World.test`


class Rig(NamedTuple):
    """This describes an agent and how it is wired to the test, with the verdicts that would be right and false."""

    build: Callable[[World], Arguments]
    expected: str  # the verdict that it should get
    false: tuple[str, ...]


def with_store(agent: Agent, new: Callable[[], Any] = list, write: Callable[..., Any] = list.append) -> Arguments:
    """Return the arguments for an agent that keeps its attempts in a store, which by default is a list."""
    return {"agent": agent, "new_memory": new, "remember": write}


def with_noise(world: World, arguments: Arguments) -> Arguments:
    """Return the same arguments, with an agent that guesses three answers in ten."""

    def agent(input: str, memory: Any) -> Any:
        chosen = world.noisy if world.rng.random() < 0.3 else arguments["agent"]
        return chosen(input, memory)

    return arguments | {"agent": agent}


def cached_reader(world: World) -> Agent:
    """Return a reader of labels that sits behind a cache, and so repeats its first answer to each input."""
    answers: dict[str, Any] = {}
    return lambda input, memory: answers.setdefault(input, world.strong(input, memory))


def first_label_wins(world: World, store: bool) -> Arguments:
    """Return a reader that caches each attempt by its input and output, and so never sees its label change."""
    cache: dict[tuple[str, str], Attempt] = {}

    def as_first_seen(attempt: Attempt) -> Attempt:
        return cache.setdefault((attempt.input, attempt.output), attempt)

    if store:
        return with_store(world.voter, write=lambda attempts, attempt: attempts.append(as_first_seen(attempt)))
    return {"agent": lambda input, memory: world.voter(input, list(map(as_first_seen, memory)))}


def lost_writes(world: World) -> Arguments:
    """Return a reader whose store stays empty."""
    return with_store(world.voter, write=lambda store, attempt: None)


def lost_rewards(world: World) -> Arguments:
    """Return a reader whose store saves every attempt as a success."""
    return with_store(world.voter, write=lambda store, attempt: store.append(attempt.relabelled(1)))


def shared_table(world: World, wiped: bool = False) -> Arguments:
    """Return a reader whose stores all write to one table. If `wiped`, making a new store empties that table."""
    rows: list[Attempt] = []

    def new_store() -> list[Attempt]:
        if wiped:
            rows.clear()
        return []

    return with_store(lambda input, _: world.voter(input, rows), new_store, lambda _, attempt: rows.append(attempt))


def shared_keys(world: World) -> Arguments:
    """Return a reader whose stores overwrite each other's attempts, because all are keyed by the input alone."""
    rows: dict[str, Attempt] = {}

    def write(store: object, attempt: Attempt) -> None:
        rows[attempt.input] = attempt

    return with_store(lambda input, _: world.strong(input, list(rows.values())), write=write)


def lucky_guesser(world: World, guesses: int = 4) -> Arguments:
    """Return an agent that ignores the labels, but keeps its first guesses in its store.

    It makes one guess for each kind of case, or for each group of kinds. One store can then beat another by luck.
    """

    def agent(input: str, store: dict[Any, Any]) -> Any:
        group = world.kinds.index(world.kind(input)) % guesses
        candidates = world.similar(input, store.get("past", [])) or world.history
        return store.setdefault(group, world.rng.choice(candidates).output)

    return with_store(agent, dict, lambda store, attempt: store.setdefault("past", []).append(attempt))


def leak_in_a_field(world: World) -> Arguments:
    """Return a reader that works out each reward from an extra field, which the flip doesn't change."""
    history = [Attempt(a.input, a.output, a.reward, right=world.right_answer(a.input)) for a in world.history]

    def agent(input: str, memory: list[Any]) -> Any:
        return world.strong(input, [Attempt(a.input, a.output[-1], int(a.output == a.right)) for a in memory])

    return {"agent": agent, "history": history}


def leak_in_the_output(world: World) -> Arguments:
    """Return a reader that works out each reward from an output such as "Use 3" or "Shun 2"."""
    history = [Attempt(a.input, f"{'Use' if a.reward else 'Shun'} {a.output}", a.reward) for a in world.history]

    def agent(input: str, memory: list[Attempt]) -> Any:
        return world.strong(input, [Attempt(a.input, a.output[-1], int(a.output.startswith("Use"))) for a in memory])

    return {"agent": agent, "history": history}


NO_EFFECT = ("negligible", "memory_unused")
CLEAR_EFFECT = ("reads_labels", "opposes_labels")
FALSE_OF_A_READER = (*NO_EFFECT, "opposes_labels")
FALSE_OF_A_COPIER = (*CLEAR_EFFECT, "memory_unused")
FALSE_OF_A_BLIND_AGENT = (*CLEAR_EFFECT, "negligible")  # one that ignores its memory
FALSE_OF_A_BROKEN_TEST = ("negligible", "opposes_labels")  # with a reader of labels behind it

RIGS = {
    "reader": Rig(lambda world: with_store(world.voter), "reads_labels", FALSE_OF_A_READER),
    "reader, noisy": Rig(lambda world: with_noise(world, with_store(world.voter)), "reads_labels", FALSE_OF_A_READER),
    "copier": Rig(lambda world: with_store(world.copier), "negligible", FALSE_OF_A_COPIER),
    "copier, noisy": Rig(lambda world: with_noise(world, with_store(world.copier)), "negligible", FALSE_OF_A_COPIER),
    "one answer": Rig(lambda world: with_store(world.stuck), "memory_unused", FALSE_OF_A_BLIND_AGENT),
    "cached reader, no store": Rig(
        lambda world: {"agent": cached_reader(world)}, "memory_unused", FALSE_OF_A_BROKEN_TEST
    ),
    "cached reader": Rig(lambda world: with_store(cached_reader(world)), "memory_unused", FALSE_OF_A_BROKEN_TEST),
    "cached attempts, no store": Rig(partial(first_label_wins, store=False), "invalid", FALSE_OF_A_BROKEN_TEST),
    "cached attempts": Rig(partial(first_label_wins, store=True), "invalid", FALSE_OF_A_BROKEN_TEST),
    "lost writes": Rig(lost_writes, "memory_unused", FALSE_OF_A_BROKEN_TEST),
    "lost writes, noisy": Rig(
        lambda world: with_noise(world, lost_writes(world)), "memory_unused", FALSE_OF_A_BROKEN_TEST
    ),
    "lost rewards": Rig(lost_rewards, "invalid", FALSE_OF_A_BROKEN_TEST),
    "one table": Rig(shared_table, "invalid", FALSE_OF_A_BROKEN_TEST),
    "one table, noisy": Rig(lambda world: with_noise(world, shared_table(world)), "invalid", FALSE_OF_A_BROKEN_TEST),
    "one table, wiped for each store": Rig(partial(shared_table, wiped=True), "invalid", FALSE_OF_A_BROKEN_TEST),
    "one set of keys": Rig(shared_keys, "invalid", FALSE_OF_A_BROKEN_TEST),
    "truth in a field, no store": Rig(leak_in_a_field, "inconclusive", FALSE_OF_A_READER),
    "truth in the output, no store": Rig(leak_in_the_output, "inconclusive", FALSE_OF_A_READER),
    "lucky": Rig(lucky_guesser, "inconclusive", CLEAR_EFFECT),
    "lucky, two guesses": Rig(partial(lucky_guesser, guesses=2), "inconclusive", CLEAR_EFFECT),
    "lucky, noisy": Rig(lambda world: with_noise(world, lucky_guesser(world)), "inconclusive", CLEAR_EFFECT),
}


def verdicts_on_rig(rig: str, early: bool, repeats: int) -> Verdicts:
    """Count the verdicts that one of RIGS gets. With `early`, each test stops as soon as its verdict is clear."""
    worlds = (World(History(size=64), repeat, 120 if early else CASES) for repeat in range(repeats))
    return Counter(world.test(**RIGS[rig].build(world), stop_early=early).verdict for world in worlds)


# Part 3, "unsteady": agents that change while they are being tested.


class CallContext(NamedTuple):
    """A CallContext holds the facts about one call that decide whether a fault strikes it."""

    number: int
    progress: float  # 0 at the start of the run, and about 1 at its end
    asked_before: bool
    run_luck: float  # a random number from 0 to 1, the same for the whole run
    case_luck: float  # another, the same for each call with this case


# Each fault says whether a call fails to reach the agent, and gets a default answer or an error instead.
FAULTS: dict[str, Callable[[CallContext], bool]] = {
    "steady": lambda call: False,
    "drifts": lambda call: call.case_luck < call.progress * 0.6,
    "2 deployments": lambda call: call.number % 2 == 0,
    "3 deployments": lambda call: call.number % 3 == 0,
    "4 deployments": lambda call: call.number % 4 == 0,
    "quota, then a default": lambda call: call.progress > 0.1 + call.run_luck,
    "quota, then errors": lambda call: call.progress > 0.1 + call.run_luck,
    "changes when asked again": lambda call: call.asked_before,
}


class Procedure(NamedTuple):
    """A Procedure is one way to test an agent."""

    run: Callable[[World, Agent], lib.Report]
    calls: int  # about how many a run makes, controls included


SETTINGS = {
    "history": Procedure(lambda world, agent: world.test(agent), 290),
    "store": Procedure(lambda world, agent: world.test(**with_store(agent)), 390),
    "stopping early": Procedure(lambda world, agent: world.test(agent, stop_early=True), 200),
    "learn": Procedure(World.learn, 360),
}
# These are the agents behind the faults. The first two ignore their memory, so their true lift is zero.
UNDERLYING_AGENTS = {
    "blind": Rig(lambda world: {"agent": world.oracle}, "memory_unused", FALSE_OF_A_BLIND_AGENT),
    "random": Rig(lambda world: {"agent": world.noisy}, "memory_unused", FALSE_OF_A_BLIND_AGENT),
    "copier": Rig(lambda world: {"agent": world.copier}, "negligible", FALSE_OF_A_COPIER),
    "reader": Rig(lambda world: {"agent": world.voter}, "reads_labels", FALSE_OF_A_READER),
}
# The random agent is unsteady by itself, so it runs without a fault. Each other agent runs with every fault.
UNSTEADY = {
    f"{agent}, {fault}": (agent, fault)
    for agent, fault in product(UNDERLYING_AGENTS, FAULTS)
    if (agent == "random") == (fault == "steady")
}


def with_fault(world: World, agent: Agent, fault: str, calls: int) -> Agent:
    """Return the agent behind one of FAULTS, for a run of about this many calls."""
    call_numbers = count()
    offset = world.rng.randrange(12)  # so that any of 2, 3 or 4 deployments may come first
    run_luck = world.rng.random()
    inputs_seen = set()

    def faulty_agent(input: str, memory: Any) -> Any:
        number = next(call_numbers)
        call = CallContext(offset + number, number / calls, input in inputs_seen, run_luck, world.luck(input))
        inputs_seen.add(input)
        if not FAULTS[fault](call):
            return agent(input, memory)
        if fault == "quota, then errors":
            raise RuntimeError("The quota is used up.")
        return ANSWERS[-1]

    return faulty_agent


def count_unsteady_outcomes(agent: str, fault: str, setting: str, repeats: int) -> Counter[str]:
    """Count the verdicts that are "right" and "false", and each "false lift", for an agent behind a fault."""
    rig = UNDERLYING_AGENTS[agent]
    run, calls = SETTINGS[setting]
    counts = Counter[str]()
    for repeat in range(repeats):
        # Each repeat has other cases, and from 48 to 96 of them, so that the conditions are asked in another order.
        cases = 48 + (11 * repeat) % 49
        world = World(History(size=64), repeat, cases, first_ticket=1000 * (repeat + 1))
        try:
            report = run(world, with_fault(world, rig.build(world)["agent"], fault, calls))
        except lib.Stopped:  # too many of its first calls failed, so there is no verdict
            continue
        counts["right"] += report.verdict == rig.expected
        counts["false"] += report.verdict in rig.false
        has_clear_lift = report.lift is not None and report.lift.excludes_zero
        counts["false lift"] += rig.expected == "memory_unused" and has_clear_lift
    return counts


# Part 4, "early": tests that stop as soon as their verdict is clear.

# Each is an agent's true gap, and how it answers in the cases where it doesn't read the labels.
EARLY_AGENTS = [(0.5, "noisy"), (0.25, "noisy"), (0.25, "copier"), (0.06, "copier"), (0, "copier"), (0, "noisy")]


def verdicts_stopping_early(share: float, otherwise: str, repeats: int) -> tuple[Verdicts, list[int]]:
    """Test an agent from `World.partial_reader`, stopping early. Return the verdicts, and each test's calls."""
    verdicts: Verdicts = Counter()
    calls = []
    for repeat in range(repeats):
        world = World(History(size=400), repeat, EARLY_CASES)
        report = world.test(world.partial_reader(share, otherwise), stop_early=True)
        verdicts[report.verdict] += 1
        calls.append(len(report.table) + len(report.table["info"].iloc[0].controls))
    return verdicts, calls


# The results are printed as Markdown tables.


def _print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _print_header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    _print_row(*columns)
    _print_row(*["---"] * len(columns))


def _percentages(repeats: int, *counts: int) -> str:
    return " / ".join(f"{100 * number / repeats:.0f}" for number in counts)


def _right_and_false(verdicts: Verdicts, truth: str) -> str:
    false = sum(number for verdict, number in verdicts.items() if is_false(verdict, truth))
    return _percentages(verdicts.total(), verdicts[truth], false)


def _print_histories(histories: Sequence[str], repeats: int) -> None:
    _print_header("Simple agents on awkward histories, as right / false verdicts:", "History", *AGENTS)
    for history in histories:
        _print_row(
            history,
            *(_right_and_false(verdicts_on_history(agent, history, repeats), AGENTS[agent]) for agent in AGENTS),
        )


def _print_rigs(rigs: Sequence[str], repeats: int) -> None:
    _print_header(
        "Stores and broken tests, as right / false verdicts:", "Agent", "Should be", "Whole", "Stopping early"
    )
    for name in rigs:
        rig = RIGS[name]
        cells = []
        for early in (False, True):
            verdicts = verdicts_on_rig(name, early, repeats)
            cells.append(_percentages(repeats, verdicts[rig.expected], sum(verdicts[false] for false in rig.false)))
        _print_row(name, rig.expected, *cells)


def _print_unsteady(agents: Sequence[str], repeats: int) -> None:
    _print_header("Unsteady agents, as right verdicts / false verdicts / false lifts:", "Agent", *SETTINGS)
    for name in agents:
        cells = []
        for setting in SETTINGS:
            counts = count_unsteady_outcomes(*UNSTEADY[name], setting, repeats)
            cells.append(_percentages(repeats, counts["right"], counts["false"], counts["false lift"]))
        _print_row(name, *cells)


def _print_early(repeats: int) -> None:
    _print_header("Stopping early:", "Gap", "Other cases", "Median calls", "90% within", "Right / false")
    for share, otherwise in EARLY_AGENTS:
        verdicts, calls = verdicts_stopping_early(share, otherwise, repeats)
        ninetieth_percentile = sorted(calls, reverse=True)[repeats // 10]
        rates = _right_and_false(verdicts, "reads_labels" if share else "negligible")
        _print_row(f"{100 * share:g}", otherwise, f"{median(calls):g}", ninetieth_percentile, rates)


def main() -> None:
    """Run the parts, or the single rows, that are named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=100, help="the number of tests behind each cell of a table")
    all_parts = ["histories", "rigs", "unsteady", "early"]
    parser.add_argument("parts", nargs="*", default=all_parts, help="the parts to run, or the names of single rows")
    options = parser.parse_args()

    gc.freeze()  # otherwise every garbage collection walks all the objects that the imports made

    print(f"All rates are percentages of {options.repeats} repeats.")
    for part, rows, print_table in (
        ("histories", list(HISTORIES), _print_histories),
        ("rigs", list(RIGS), _print_rigs),
        ("unsteady", list(UNSTEADY), _print_unsteady),
    ):
        if chosen := [row for row in rows if part in options.parts or row in options.parts]:
            print_table(chosen, options.repeats)
    if "early" in options.parts:
        _print_early(options.repeats)
    print(f"\nThis took {time.process_time() / 60:.1f} CPU minutes.")


if __name__ == "__main__":
    main()
