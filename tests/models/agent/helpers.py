"""These helpers run small flip tests on Python functions."""

import lib
from tests.support.tickets import CASES, HISTORY, reader, same

JOB = {"cases": CASES, "grade": same, "history": HISTORY, "seeds": 4, "orders": 4, "conditions": []}


def flip(agent, **changes):
    return lib.flip_test(agent, **(JOB | changes))


class RecordingAgent:
    """A RecordingAgent keeps its attempts in lists, and records every store, write and call."""

    def __init__(self, policy=reader):
        self.policy, self.stores, self.writes, self.calls = policy, [], [], []

    def new_memory(self):
        self.stores.append([])
        return self.stores[-1]

    def remember(self, store, attempt):
        self.writes.append(attempt)
        store.append(attempt)

    def act(self, input, store):
        self.calls.append(input)
        return self.policy(input, store)

    def test(self, cases=CASES[:192], **options):
        hooks = {"new_memory": self.new_memory, "remember": self.remember, "history": HISTORY}
        return lib.flip_test(self.act, cases, grade=same, **(hooks | options))
