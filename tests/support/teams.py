"""Requests for four teams, with agents whose behaviour is planted: the data of the tests of searches and `learn`."""

from random import Random

import pandas as pd

import lib
from lib import Attempt, Case, Memory

TEAMS = ["red", "green", "blue", "gold"]
TOPICS = ["card", "loan", "fee", "pin", "app", "cash", "rate", "bill"]
CASES = [Case(f"{TOPICS[i % 8]} {i}", TEAMS[i % 4]) for i in range(200)]
SUCCESSES, NOTHING = Memory(keep="successes"), Memory(keep="nothing")
COLUMNS = {"input": "text", "answer": "team"}
FEW = [SUCCESSES, Memory(pick="recent", size=1)]


def history(good=1, bad=0):
    tries = [(i, Random(i).choice(TEAMS)) for i in range(1000, 1200)]
    return [Attempt(f"{TOPICS[i % 8]} {i}", team, good if team == TEAMS[i % 4] else bad) for i, team in tries]


def grade(case, output):
    return output == case.answer


def alike(ticket, memory):
    return [attempt for attempt in memory if attempt.input.split()[0] == ticket.split()[0]]


def copier(ticket, memory):
    """Blind to rewards, so that only a memory of successes serves it."""
    return next((attempt.output for attempt in alike(ticket, memory)), Random(ticket).choice(TEAMS))


def reader(ticket, memory):
    return copier(ticket, [attempt for attempt in memory if attempt.reward])


def spoiled(ticket, memory):
    return Random(ticket).choice(TEAMS) if memory else TEAMS[int(ticket.split()[1]) % 4]


def find(agent, **options):
    return lib.find_memory(agent, CASES, **{"grade": grade, "history": history(), "memories": FEW} | options)


class Counted:
    def __init__(self, agent, breaks_at=None):
        self.agent, self.calls, self.breaks_at = agent, 0, breaks_at

    def __call__(self, ticket, memory):
        self.calls += 1
        if self.calls == self.breaks_at:
            raise KeyboardInterrupt
        return self.agent(ticket, memory)


def dated(written=lambda days: days):
    """Every topic moves to the next team half way through. The rows are not in order."""
    rows = [(f"{TOPICS[n % 4]} note{n}x", TEAMS[(n + (n >= 150)) % 4]) for n in range(300)]
    days = pd.Series(pd.date_range("2025-01-01", periods=300))
    return pd.DataFrame(rows, columns=["text", "team"]).assign(created=written(days)).sample(frac=1, random_state=0)
