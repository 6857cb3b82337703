"""The choice model separates copying from reading, on agents whose weights are known."""

from dataclasses import replace

import numpy as np
import pytest

import lib
from lib.analysis.choice import choice_weights
from tests.support.helpers import agent

FIXED = lib.design(only="fixed", sizes=[8], conditions=["true", "flipped", "none"])


def planted(copy, read):
    """Return a policy with these weights, and a fixed preference for Plum."""

    def chooser(request):
        marks = {answer: copy + read * (0 if label is None else 2 * label - 1) for answer, label in request.evidence}
        odds = {answer: np.exp(marks.get(answer, 0) + 0.7 * (answer == "Plum")) for answer in request.choices}
        return {answer: value / sum(odds.values()) for answer, value in odds.items()}

    return chooser


@pytest.mark.parametrize(("copy", "read"), [(0, 0), (1.5, 0), (0, 1.2), (-0.8, 1.5), (1, -0.5)])
def test_the_choice_model_recovers_planted_weights(copy, read):
    exact = choice_weights(lib.run(agent(planted(copy, read)), FIXED)).iloc[0]
    assert [exact["copy"], exact["read"]] == pytest.approx([copy, read], abs=0.05)


def test_the_intervals_cover_the_planted_weights():
    held = []
    for start in range(40):
        design = replace(FIXED, seeds=range(30_001 + 12 * start, 30_013 + 12 * start))
        found = choice_weights(lib.run(agent(planted(1, 0.6), "sample"), design)).iloc[0]
        held += [found.copy_low < 1 < found.copy_high, found.read_low < 0.6 < found.read_high]
        assert found.read_high - found.read_low < 2
    assert np.mean(held) >= 0.88


def test_an_agent_that_never_errs_gets_finite_weights():
    reader, copier = (choice_weights(lib.run(f"ref:{name}", FIXED)).iloc[0] for name in ("reader", "copier"))
    assert 3 < reader.read_low < reader.read_high < 8 and abs(reader["copy"]) < 1
    assert 3 < copier["copy"] < 8 and copier["read"] == pytest.approx(0, abs=1e-4)
