"""With a log and no grader, `flip_test` measures how far the labels move the answers."""

from random import Random

import pandas as pd
import pytest

import lib
from lib import Attempt
from tests.support.tickets import CASES, DESKS, HISTORY, JOBS, make_history, reader, same


def test_a_log_gives_sensitivity_and_claims_no_accuracy():
    rng = Random(0)
    noisy = lib.flip_test(lambda i, m: rng.choice(DESKS), **JOBS["log"])
    values = noisy.metrics.dropna(subset="value").set_index("metric").value
    assert values["changed"] == pytest.approx(75, abs=8) and values["sensitivity"] == pytest.approx(0, abs=10)
    assert "accuracy" not in values and noisy.table.score.isna().all()

    def unsettled(input, memory):  # changes with every flip, but toward nothing
        return Random(str([a.reward for a in memory]) + input).choice(DESKS)

    result = lib.flip_test(unsettled, **JOBS["log"])
    assert result.metrics.set_index("metric").low["sensitivity"] > 50 and result.verdict != "reads_labels"


def test_movement_is_seen_in_free_text_that_is_not_copied_exactly():
    history = [
        Attempt(a.input, f"Please send this one on to the {a.output} desk today", a.reward) for a in make_history(480)
    ]

    def paraphraser(input, memory):
        return (
            f"I would send this to {reader(input, [Attempt(a.input, a.output.split()[-3], a.reward) for a in memory])}"
        )

    assert lib.flip_test(paraphraser, history=history).gap.low > 30


def test_a_missing_reward_is_never_zero():
    frame = pd.DataFrame([(a.input, a.output, a.reward) for a in HISTORY], columns=["input", "output", "reward"])
    frame = frame.astype(object)
    frame.loc[:9, "reward"], frame.loc[10, "input"] = None, " "
    log = lib.read_log(frame)
    whole = [a.relabelled(None) for a in HISTORY[:10]] + HISTORY[11:]
    assert log == HISTORY[11:] and log.whole() == whole
    skipped, unrated = log.notes
    assert "1 row" in skipped and "10 rows" in unrated
    written = []
    store = {"new_memory": list, "remember": lambda store, a: written.append(a) or store.append(a)}
    lib.flip_test(reader, CASES, grade=same, history=log, seeds=2, conditions=[], **store)
    assert written[: len(whole)] == whole


def test_changes_that_resemble_nothing_in_the_log_are_not_negligible():
    def in_its_own_words(input, memory):
        return f"queue{DESKS.index(reader(input, memory))}"

    (found,) = lib.flip_test(in_its_own_words, **JOBS["log"]).verdicts
    assert (found.verdict, found.gap.value, found.seeds_needed) == ("inconclusive", 0, None)
    assert found.failed_check == "no_direction"
