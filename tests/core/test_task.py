"""These tests check the defaults that a task of the user's own inherits from `Task`."""

from random import Random

import pytest

import lib


def test_a_small_task_never_remembers_a_case_that_it_tests():
    class Dozen(lib.Task):
        about = lib.About("dozen", choices=("x", "y"))

        def questions(self, seed, n):
            return [lib.Case(f"item {i}", "xy"[i % 2]) for i in Random(seed).sample(range(12), 12)][:n]

    table = lib.run("ref:reader", lib.design("quick", only="fixed", sizes=[4], orders=8), task=Dozen())
    assert not any(row.input in [entry.input for entry in row.memory] for row in table.itertuples())
    with pytest.raises(lib.BadInput, match=r"\b14\b"):
        lib.run("ref:reader", lib.design("quick", sizes=[6], orders=8), task=Dozen())
