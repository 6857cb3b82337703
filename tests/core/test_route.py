"""Under any mix of options, an agent is shown what a plain loop over Memory.store shows it."""

from collections import defaultdict
from random import Random

import pytest

import lib
from lib import Attempt, Case, Memory

WORDS = [a + b + c for a in "bdfgk" for b in "aeiou" for c in "lmnr"]
TEAMS = ["red", "green", "blue"]
# How the worst and the best reward are written, and what a verb must be told about that.
SPELLINGS = [
    ((0, 1), {}),
    (("fail", "pass"), {}),
    ((False, True), {}),
    ((1, 5), {"reward_range": (1, 5)}),
    ((1, 0), {"lower_is_better": True}),
]
FEEDBACK = [lib.Feedback(), lib.Feedback(rated=0.6), lib.Feedback(rated=0.8, wrong=0.3)]


def same(case, output):
    return output == case.answer


def letters(texts):
    return [[text.count(letter) for letter in "bdfgkaeioulmnr"] for text in texts]


def guess(input, memory):
    return Random(f"{input} {[(a.input, a.output, a.reward) for a in memory]}").choice(TEAMS)


class World:
    """One mix of options, with its data, and an agent that notes all that it is shown."""

    def __init__(self, seed):
        rng = self.rng = Random(seed)
        self.memory = Memory(
            keep=rng.choice(["all", "rated", "successes", "unlabelled"]),
            pick=rng.choice(["similar", "similar", "contrasting", "recent", "random"]),
            size=rng.choice([1, 3, 8]),
            embed=rng.choice([None, None, letters]),
            use=rng.choice(["prompt", "prompt", "vote"]),
        )
        (self.scale, self.told), self.feedback = rng.choice(SPELLINGS), rng.choice(FEEDBACK)
        fresh = [Case(" ".join(rng.sample(WORDS, 6)), rng.choice(TEAMS)) for _ in range(110)]
        self.cases = fresh[:50] + rng.choices(fresh[:50], k=rng.choice([0, 12]))
        tried = fresh[50:] + rng.sample(self.cases, rng.choice([0, 20]))
        unrated = rng.choice([0, 0.3])
        self.history = [
            Attempt(case.input, team, None if rng.random() < unrated else self.scale[team == case.answer], user=n)
            for n, case in enumerate(tried)
            for team in [rng.choice(TEAMS)]
        ]
        self.shown = defaultdict(list)

    def agent(self, input, memory):
        self.shown[input].append(memory)
        return guess(input, memory)

    def rated(self, reward, raters, condition, scale):
        """What the simulated users and then the condition make of a reward."""
        is_rated, is_wrong = raters.random() < self.feedback.rated, raters.random() < self.feedback.wrong
        if reward is None or not is_rated:
            return None
        return scale[scale.index(reward) ^ is_wrong ^ (condition == "flipped")]

    def check(self, row, store):
        """The agent got just what this store recalls, and the row has the answer that the store decides on."""
        recalled = store.recall(row.input)
        own = [[vars(attempt) for attempt in memory] for memory in self.shown[row.input]]
        return list(map(vars, recalled)) in own and row.answer == store.decide(row.input, guess(row.input, recalled))

    def check_fixed(self, rows):
        for row in rows.itertuples():
            memory, raters = row.info.memory, Random("feedback-0")
            past = [a.relabelled(self.rated(a.reward, raters, row.condition, self.scale)) for a in self.history]
            past = [attempt for attempt in past if row.k and attempt.input != row.input]
            memory = Memory(**vars(memory) | {"embed": memory.embed and letters})
            ends = range(len(past) + 1) if memory.pick == "recent" else [len(past)]  # each case has its own cut
            answers = TEAMS if row.k else ()
            stores = (memory.store(past[:end], self.scale, choices=answers) for end in ends)
            assert any(self.check(row, store) for store in stores), (memory, row.condition, row.input)

    def twice(self, verb, folder, **options):
        """Runs it, and then again, which may only check a few saved calls."""
        options |= {"grade": same, "feedback": self.feedback, "out": folder, "version": 1, **self.told}
        first = verb(self.agent, self.cases, **options)
        calls = sum(map(len, self.shown.values()))
        second = verb(self.agent, self.cases, **options)
        assert sum(map(len, self.shown.values())) - calls <= 8
        return first, second


@pytest.mark.parametrize("seed", range(30))
def test_a_flip_test(seed, tmp_path):
    world = World(seed)
    first, second = world.twice(lib.flip_test, tmp_path, history=world.history, memory=world.memory, seeds=16)
    assert (first.gap, first.lift) == (second.gap, second.lift)
    world.check_fixed(second.table)


@pytest.mark.parametrize("seed", range(100, 110))
def test_a_search(seed, tmp_path):
    world = World(seed)
    first, second = world.twice(lib.find_memory, tmp_path, history=world.history, memories=[world.memory])
    assert str(first) == str(second) and not set(second.searched.input) & set(second.confirmed.input)
    world.check_fixed(second.results.sample(50, random_state=seed))


@pytest.mark.parametrize("seed", range(200, 230))
def test_learning_online(seed, tmp_path):
    world = World(seed)
    first, second = world.twice(lib.learn, tmp_path, memory=world.memory, seeds=2, trials=world.rng.choice([30, 80]))
    assert (first.gap, first.lift) == (second.gap, second.lift)
    scale, answers = world.scale if world.told else (0, 1), {case.input: case.answer for case in world.cases}
    for (stream, condition), rows in second.table.groupby(["seed", "condition"]):
        store, raters = world.memory.store(scale=scale), Random(f"feedback-{stream}")
        for row in rows.itertuples():
            assert world.check(row, store), (world.memory, condition, row.trial)
            reward = world.rated(scale[row.answer == answers[row.input]], raters, condition, scale)
            if condition != "no_memory":
                store.add(Attempt(row.input, row.answer, reward))


def test_cases_that_would_all_see_the_same_few_attempts_each_see_the_history_at_a_point_of_their_own():
    cases = [Case(f"{'ab'[n % 2]} new{n}x", "AB"[n % 2]) for n in range(60)]
    history = [Attempt(f"{'ab'[n % 2]} old{n}x", "AB"[n % 2], 1) for n in range(200)]
    table = lib.flip_test(guess, cases, grade=same, history=history, memory=Memory(size=3)).table
    rows = table[table.condition == "true"]
    assert rows.memory.nunique() > 30
    for row in rows.itertuples():
        shown = [Attempt(*entry[:3]) for entry in row.memory]
        assert shown == Memory(size=3).store(history[: history.index(shown[-1]) + 1]).recall(row.input)


def test_the_ideal_reader_reads_any_scale():
    table = {"table": "data/generated_tickets.csv", "input": "text", "answer": "team", "trials": 40, "seeds": 2}
    lifts = {lib.learn("ref:reader", **table, **told).lift for _, told in SPELLINGS[2:]}
    assert len(lifts) == 1 and lifts.pop().value > 30
