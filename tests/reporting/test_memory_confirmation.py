"""A memory search's finding follows from the figures on its fresh cases."""

import pytest

from lib.reporting.memory_confirmation import MemoryConfirmation, MemoryGain
from lib.stats import Estimate


@pytest.mark.parametrize(
    ("winner", "default", "lead", "finding", "lift"),
    [
        (9, 4, 5, "better", 9),
        (9, 8, 1, "default", 8),
        (3, 1, 2, "better", 3),
        (1, 3, -2, "default", 3),
        (1, -9, 10, "none", 1),
        (1, 1.5, -1, "none", 1),
    ],
)
def test_the_reported_lift_is_that_of_the_recommended_memory(winner, default, lead, finding, lift):
    winner, default, lead = (Estimate(value, value - 2, value + 2, 100) for value in (winner, default, lead))
    check = MemoryConfirmation(MemoryGain(winner, None), MemoryGain(default, None), lead, 50, 100, margin=5)
    assert (check.finding, check.lift.value) == (finding, lift)
