"""`flip_test` reuses a function's saved calls only for the same version, and regrades them if the grader changes."""

from functools import partial

import pytest

import lib
from tests.support.results import main_judgement
from tests.support.tickets import JOBS, copier, reader, same


@pytest.mark.parametrize("job", JOBS)
def test_calls_are_reused_only_with_a_version(tmp_path, capsys, job):
    calls = []

    def agent(input, memory):
        calls.append(input)
        return reader(input, memory)

    def count_calls(**options):
        calls.clear()
        result = lib.flip_test(agent, **JOBS[job], seeds=3, out=tmp_path, **options)
        return len(calls), result.gap

    n, gap = count_calls()
    assert count_calls() == count_calls(version=1) == count_calls(version=2) == (n, gap)
    assert count_calls(version=1) == (8, gap)  # these calls check that the agent hasn't changed
    assert f"{n:,} saved" in capsys.readouterr().err

    def agent(input, memory):  # noqa: F811
        return copier(input, memory)

    with pytest.raises(lib.BadInput, match="changed-agent"):
        count_calls(version=1)


def test_a_new_grader_regrades_saved_calls_and_a_broken_one_loses_none(tmp_path):
    job = JOBS["history"] | {"seeds": 2, "out": tmp_path, "version": "a"}
    for grader, cause in (
        (lambda case, output: 7, r"\b7\b"),
        (lambda case, output: 1 / 0, "ZeroDivision"),
    ):
        with pytest.raises(lib.BadInput, match=cause):
            lib.flip_test(reader, **(job | {"grade": grader}))
    assert lib.flip_test(reader, **job, dry_run=True).saved == 1
    first = lib.flip_test(reader, **job)
    inverse = lib.flip_test(reader, **(job | {"grade": lambda case, output: output != case.answer}))
    assert inverse.gap.value == -first.gap.value != 0


def test_two_graders_grades_are_never_pooled(tmp_path):
    def graded(right):
        return JOBS["history"] | {"grade": lambda case, output: (output == case.answer) == right}

    lib.flip_test(lambda i, m: "billing", **graded(False), out=tmp_path, version=1)
    result = lib.flip_test(lambda i, m: "billing", **graded(True), out=tmp_path, version=1, conditions=[])
    assert result.table.score.eq(result.table.gold == "billing").all()
    assert set(lib.load(tmp_path).condition) == {"true", "flipped", "none"}
    whole = lib.flip_test(lambda i, m: "billing", **graded(True), out=tmp_path, version=1).table
    assert len(whole) == 24 * 8 * 5 and whole.score.eq(whole.gold == "billing").all()
    lib.flip_test(lambda i, m: "billing", **graded(False), out=tmp_path / "other", version=1)
    assert lib.load(tmp_path, tmp_path / "other").series.nunique() == 2


def test_seeds_added_later_leave_the_main_result_unchanged(tmp_path):
    first, later = (lib.flip_test(reader, **JOBS["history"], seeds=n, out=tmp_path, version=1) for n in (12, 16))
    assert later.gap == first.gap and [v.role for v in later.verdicts] == ["headline", "supplement", "exploratory"]


def test_a_partial_with_other_arguments_is_detected_as_a_changed_agent(tmp_path):
    lib.flip_test(partial(reader, sign=1), **JOBS["history"], seeds=2, out=tmp_path, version=1)
    with pytest.raises(lib.BadInput, match="changed-agent"):
        lib.flip_test(partial(reader, sign=-1), **JOBS["history"], seeds=2, out=tmp_path, version=1)


def test_a_second_run_with_fewer_seeds_still_reports_all_saved_seeds(tmp_path):
    for seeds in (12, 2):
        result = lib.flip_test(reader, **JOBS["loop"], seeds=seeds, out=tmp_path, version=1)
    assert (
        result.gap.seeds == 12 and result.verdict == "reads_labels" and not main_judgement(result).seeds_share_memories
    )
    assert result.lift.seeds == 12


def test_an_edited_grader_stays_in_its_series(tmp_path):
    for grade in (same, lambda case, output: case.answer == output):
        lib.flip_test(reader, **JOBS["history"] | {"grade": grade}, seeds=8, out=tmp_path, version=1)
    assert lib.Report(lib.load(tmp_path)).verdict == "reads_labels"
