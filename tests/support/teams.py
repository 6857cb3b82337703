"""The tests of searches and of `learn` share these tickets for four teams, and agents whose behaviour is known.

A ticket is a topic and a number, such as "loan 9". Its topic decides the right team.
"""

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
    """Return 200 random guesses at other tickets, each with the reward `good` or `bad`."""
    tries = [(i, Random(i).choice(TEAMS)) for i in range(1000, 1200)]
    return [Attempt(f"{TOPICS[i % 8]} {i}", team, good if team == TEAMS[i % 4] else bad) for i, team in tries]


def grade(case, output):
    return output == case.answer


def alike(ticket, memory):
    """Return the attempts that have the ticket's topic."""
    return [attempt for attempt in memory if attempt.input.split()[0] == ticket.split()[0]]


def copier(ticket, memory):
    """Repeat an answer on the same topic, whatever its reward. Only a memory of successes helps this agent."""
    return next((attempt.output for attempt in alike(ticket, memory)), Random(ticket).choice(TEAMS))


def reader(ticket, memory):
    """Repeat a rewarded answer on the same topic."""
    return copier(ticket, [attempt for attempt in memory if attempt.reward])


def spoiled(ticket, memory):
    """Answer correctly with an empty memory, and guess with any other."""
    return Random(ticket).choice(TEAMS) if memory else TEAMS[int(ticket.split()[1]) % 4]


def find(agent, **options):
    """Run a small memory search on CASES."""
    return lib.find_memory(agent, CASES, **{"grade": grade, "history": history(), "memories": FEW} | options)


class Counted:
    """A Counted agent counts its calls, and is interrupted at the call numbered `breaks_at`."""

    def __init__(self, agent, breaks_at=None):
        self.agent, self.calls, self.breaks_at = agent, 0, breaks_at

    def __call__(self, ticket, memory):
        self.calls += 1
        if self.calls == self.breaks_at:
            raise KeyboardInterrupt
        return self.agent(ticket, memory)


def tickets_table():
    """Return CASES as a table with the COLUMNS."""
    return pd.DataFrame([(case.input, case.answer) for case in CASES], columns=["text", "team"])


def dated(written=lambda days: days):
    """Return a shuffled table with one ticket a day, in which every topic moves to another team half way through."""
    rows = [(f"{TOPICS[n % 4]} note{n}x", TEAMS[(n + (n >= 150)) % 4]) for n in range(300)]
    days = pd.Series(pd.date_range("2025-01-01", periods=300))
    return pd.DataFrame(rows, columns=["text", "team"]).assign(created=written(days)).sample(frac=1, random_state=0)


def day_of(ticket):
    """Return the day, from 0, of a ticket in the `dated` table."""
    return int(ticket.split("note")[1][:-1])
