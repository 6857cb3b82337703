"""These tests check that an agent in a test is shown exactly what `Memory.store` would show it in production.

Each seed makes a random mix of options. The expected memory is worked out here with a plain loop over a store.
"""

from collections import defaultdict
from random import Random

import pytest

import lib
from lib import Attempt, Case, Memory

WORDS = [a + b + c for a in "bdfgk" for b in "aeiou" for c in "lmnr"]
TEAMS = ["red", "green", "blue"]
# Each pair is a way to write the worst and the best reward, and the options that declare that scale.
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


class Scenario:
    """A random mix of options, with its data and an agent that records every memory that it is shown."""

    def __init__(self, seed):
        rng = self.rng = Random(seed)
        self.memory = Memory(
            keep=rng.choice(["all", "rated", "successes", "unlabelled"]),
            pick=rng.choice(["similar", "similar", "contrasting", "recent", "random"]),
            size=rng.choice([1, 3, 8]),
            embed=rng.choice([None, None, letters]),
            use=rng.choice(["prompt", "prompt", "vote"]),
        )
        self.scale, self.scale_options = rng.choice(SPELLINGS)
        self.feedback = rng.choice(FEEDBACK)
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

    def expected_reward(self, reward, raters, condition, scale):
        """Return the reward label that results from the simulated feedback and then the condition."""
        is_rated, is_wrong = raters.random() < self.feedback.rated, raters.random() < self.feedback.wrong
        if reward is None or not is_rated:
            return None
        flips = int(is_wrong) + int(condition == "flipped")
        return scale[(scale.index(reward) + flips) % 2]

    def matches_store(self, row, store):
        """Return whether the agent was shown what this store recalls, and the row has the store's final answer."""
        recalled = store.recall(row.input)
        seen = [[vars(attempt) for attempt in memory] for memory in self.shown[row.input]]
        return list(map(vars, recalled)) in seen and row.answer == store.decide(row.input, guess(row.input, recalled))

    def check_fixed_memory_rows(self, rows):
        for row in rows.itertuples():
            memory, raters = row.info.memory, Random("feedback-0")
            past = [
                a.relabelled(self.expected_reward(a.reward, raters, row.condition, self.scale)) for a in self.history
            ]
            past = [attempt for attempt in past if row.k and attempt.input != row.input]
            memory = Memory(**vars(memory) | {"embed": memory.embed and letters})
            ends = range(len(past) + 1) if memory.pick == "recent" else [len(past)]  # a case may see any prefix
            answers = TEAMS if row.k else ()
            stores = (memory.store(past[:end], self.scale, choices=answers) for end in ends)
            assert any(self.matches_store(row, store) for store in stores), (memory, row.condition, row.input)

    def run_twice(self, function, folder, **options):
        """Run `function` twice in one folder. The second run may repeat only a few calls, to check the agent."""
        options |= {"grade": same, "feedback": self.feedback, "out": folder, "version": 1, **self.scale_options}
        first = function(self.agent, self.cases, **options)
        calls = sum(map(len, self.shown.values()))
        second = function(self.agent, self.cases, **options)
        assert sum(map(len, self.shown.values())) - calls <= 8
        return first, second


@pytest.mark.parametrize("seed", range(30))
def test_a_flip_test_shows_what_the_store_recalls(seed, tmp_path):
    scenario = Scenario(seed)
    first, second = scenario.run_twice(
        lib.flip_test, tmp_path, history=scenario.history, memory=scenario.memory, seeds=16
    )
    assert (first.gap, first.lift) == (second.gap, second.lift)
    scenario.check_fixed_memory_rows(second.table)


@pytest.mark.parametrize("seed", range(100, 110))
def test_a_search_shows_what_the_store_recalls(seed, tmp_path):
    scenario = Scenario(seed)
    first, second = scenario.run_twice(lib.find_memory, tmp_path, history=scenario.history, memories=[scenario.memory])
    assert str(first) == str(second) and not set(second.searched.input) & set(second.confirmed.input)
    scenario.check_fixed_memory_rows(second.results.sample(50, random_state=seed))


@pytest.mark.parametrize("seed", range(200, 230))
def test_online_learning_shows_what_the_store_recalls(seed, tmp_path):
    scenario = Scenario(seed)
    first, second = scenario.run_twice(
        lib.learn, tmp_path, memory=scenario.memory, seeds=2, trials=scenario.rng.choice([30, 80])
    )
    assert (first.gap, first.lift) == (second.gap, second.lift)
    scale = scenario.scale if scenario.scale_options else (0, 1)
    answers = {case.input: case.answer for case in scenario.cases}
    for (loop_seed, condition), rows in second.table.groupby(["seed", "condition"]):
        store, raters = scenario.memory.store(scale=scale), Random(f"feedback-{loop_seed}")
        for row in rows.itertuples():
            assert scenario.matches_store(row, store), (scenario.memory, condition, row.trial)
            reward = scenario.expected_reward(scale[row.answer == answers[row.input]], raters, condition, scale)
            if condition != "no_memory":
                store.add(Attempt(row.input, row.answer, reward))


def test_cases_that_would_share_one_memory_each_see_a_different_prefix_of_the_history():
    cases = [Case(f"{'ab'[n % 2]} new{n}x", "AB"[n % 2]) for n in range(60)]
    history = [Attempt(f"{'ab'[n % 2]} old{n}x", "AB"[n % 2], 1) for n in range(200)]
    table = lib.flip_test(guess, cases, grade=same, history=history, memory=Memory(size=3)).table
    rows = table[table.condition == "true"]
    assert rows.memory.nunique() > 30
    for row in rows.itertuples():
        shown = [Attempt(*entry[:3]) for entry in row.memory]
        assert shown == Memory(size=3).store(history[: history.index(shown[-1]) + 1]).recall(row.input)
