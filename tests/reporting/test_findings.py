"""A report gives the finding, the figures, what to do next and the details, in that order, and says each thing once."""

import pandas as pd
import pytest

import lib
from tests.reporting.helpers import PAIR, flip, one_line, routing_report
from tests.support.tickets import JOBS, copier, reader


@pytest.fixture(scope="module")
def no_effect():
    return flip(copier)


def above_the_details(report):
    return one_line(report.summary().partition("\nDetails\n")[0])


def test_the_parts_of_the_text_come_in_order(no_effect):
    (findings,), (verdict,) = no_effect.findings, no_effect.verdicts
    parts = [verdict.finding, verdict.figures, *findings.next_steps, "Details", *findings.limits, *findings.controls]
    text = one_line(no_effect.summary())
    positions = [text.index(part) for part in [*parts, *findings.notes, findings.diff_title]]
    assert positions[0] == 0 and positions == sorted(positions)


def test_two_experiments_that_agree_share_their_finding_and_their_caveats():
    report = routing_report("ref:copier", conditions=PAIR)
    fixed, loop = report.verdicts
    assert fixed.finding == loop.finding and fixed.limits == loop.limits != ()
    text = one_line(report.summary())
    for part in (fixed.finding, fixed.figures, loop.figures, *fixed.limits):
        assert text.count(part) == 1


def test_two_experiments_that_disagree_each_name_their_own():
    report = routing_report("ref:reader", conditions=PAIR, loop_seeds=1)
    fixed, loop = (paragraph.finding for paragraph in report.findings[0].paragraphs)
    assert fixed.startswith("With a fixed memory: ref:reader") and loop.startswith("In the agent loop: One seed")


def test_seeds_added_later_are_marked_and_end_the_call_for_more(tmp_path):
    first = lib.Report(lib.run("ref:copier", lib.design("quick", only="fixed", seeds=4), tmp_path))
    later = lib.Report(lib.run("ref:copier", lib.design("quick", only="fixed", seeds=12), tmp_path))
    assert "Run more seeds" in first.summary() and "Run more seeds" not in later.summary()
    _, added, together = (paragraph.finding for paragraph in later.findings[0].paragraphs)
    assert "seeds added later" in added and "exploratory" in together


def test_a_note_that_changes_the_meaning_stays_above_the_details(no_effect):
    table = no_effect.table.assign(served_by=["small", "large"] * (len(no_effect.table) // 2))
    assert "small (108 calls)" in above_the_details(lib.Report(table))
    overridden = lib.Report(lib.run("ref:reader", lib.design("quick", only="fixed"), override=["pilot"]))
    assert "pilot check was overridden" in above_the_details(overridden)
    assert "pilot check was overridden" in " ".join(overridden.notes)


def test_a_run_without_flipped_labels_says_that_it_has_no_verdict():
    report = routing_report("ref:reader", only="fixed", conditions=["true", "none"])
    assert report.summary().startswith("ref:reader (simulated) has no verdict")


def test_a_model_that_knows_the_task_without_memory_is_said_to():
    data = pd.DataFrame([(f"{'abc'[i % 3]} ticket {i}", "abc"[i % 3]) for i in range(300)], columns=["t", "c"])
    table = lib.flip_table(data, "t", "c", "ref:reader").table
    note = lib.Report(table.assign(score=table.score.mask(table.k == 0, 1.0))).notes[-1]
    assert "100.0%" in note and "knows some of this task already" in note


def test_the_details_show_what_the_flip_changed():
    (without_prompt,) = flip(reader).findings
    (with_prompt,) = flip(reader, prompt=lambda ticket, memory: f"{memory} {ticket}").findings
    assert "one memory" in without_prompt.diff_title and "one prompt" in with_prompt.diff_title
    assert with_prompt.diff in with_prompt.as_text()
    assert with_prompt.changed_answers.input[0] in with_prompt.as_text()


def test_the_advice_names_the_memory_that_was_shown_to_help():
    def copies_only_unlabelled(ticket, memory):
        return copier(ticket, memory if all(attempt.reward is None for attempt in memory) else [])

    expected = {
        reader: "Keep this memory",
        copier: "Use successes alone",
        copies_only_unlabelled: "Use a memory without labels",
        lambda ticket, memory: "billing": "Nothing that was tried",
    }
    for agent, opening in expected.items():
        report = lib.flip_test(agent, **JOBS["history"])
        advice = report.as_json()["notes"][0]["advice"]
        assert advice.startswith(opening) and advice in above_the_details(report)


def test_the_advice_calls_a_gain_small_if_its_interval_is_within_the_margin():
    table = lib.flip_test(reader, **JOBS["history"]).table
    assert "gain is small" not in lib.Report(table).findings[0].advice
    assert "gain is small" in lib.Report(table, margin=99).findings[0].advice
