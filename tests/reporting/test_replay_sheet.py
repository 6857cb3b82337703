"""A replay's sheet hides which answer had the memory, survives a spreadsheet, and gives the true lift once judged."""

import csv
import re
import subprocess
import sys
from random import Random

import openpyxl
import pandas as pd
import pytest

import lib
from benchmarks.replay import MIN_COVERAGE, ReplayScenario, simulate
from lib import Attempt, BadInput, Memory
from tests.support import ROOT
from tests.support.replays import (
    LOG,
    TEAMS,
    agent,
    guessed_log,
    judged,
    lift_of,
    read_csv_as_text,
    true_lift,
)


@pytest.fixture(scope="module")
def replayed():
    return lib.replay(agent, LOG, most_cases=150)


@pytest.fixture
def path(replayed, tmp_path):
    return replayed.sheet(tmp_path / "sheet.csv", rows=40)


@pytest.mark.parametrize("log", [LOG, guessed_log(200, numbers=5)], ids=["distinct", "repeats"])
def test_judging_every_change_gives_the_true_lift(log, tmp_path):
    replayed = lib.replay(agent, log)
    sheet = judged(path := replayed.sheet(tmp_path / "sheet.csv", rows=1000))
    assert not sheet.duplicated(["input", "A", "B"]).any()
    assert lift_of(replayed, sheet, path).value == pytest.approx(true_lift(replayed)) and true_lift(replayed) > 30


def test_repeated_inputs_do_not_narrow_the_interval(tmp_path):
    widths = []
    for log in (LOG, guessed_log(200, numbers=2)):
        replayed = lib.replay(agent, log)
        lift = lift_of(replayed, judged(path := replayed.sheet(tmp_path / f"{len(widths)}.csv", rows=1000)), path)
        widths.append(lift.high - lift.low)
    assert widths[1] > 3 * widths[0] and "8 different inputs" in replayed.notes[0]


def test_an_agent_s_own_noise_changes_answers_and_gives_no_lift(tmp_path):
    rng = Random(1)
    replayed = lib.replay(lambda *_: rng.choice(list(TEAMS.values())), LOG)
    lift = lift_of(replayed, judged(path := replayed.sheet(tmp_path / "sheet.csv")), path)
    assert replayed.changed > 60 and lift.low < 0 < lift.high


def test_a_memory_that_changes_nothing_needs_no_judge(tmp_path):
    replayed = lib.replay(lambda *_: "billing", LOG)
    for name in ("sheet.csv", "sheet.csv", "sheet.xlsx"):
        lift = replayed.lift(replayed.sheet(tmp_path / name))
        assert lift.value == 0 and -2 < lift.low < 0 < lift.high < 2


@pytest.mark.parametrize(
    "world",
    [
        ReplayScenario(0.3, 0.55, 0.15, 50, 200),
        ReplayScenario(0.9, 0.95, 0.05, 5, 100),
        ReplayScenario(0.02, 1, 0, 20, 100),
        ReplayScenario(0.1, 1, 0, 20, 300, "long tail"),
        ReplayScenario(0.5, 0.55, 0.15, 20, 200, "one common", 0.5),
    ],
)
def test_the_interval_holds_the_true_lift(world):
    found = simulate(world, 200)
    assert found["held"] >= MIN_COVERAGE and found["mean estimate"] == pytest.approx(world.lift, abs=4)
    assert found["half width"] < {50: 10, 5: 60, 20: 50}[world.rows]  # or it would hold by saying nothing


def test_the_sheet_is_blind_and_a_longer_one_begins_with_it(replayed, path, tmp_path):
    sheet, longer = read_csv_as_text(path), read_csv_as_text(replayed.sheet(tmp_path / "longer.csv", rows=80))
    assert list(sheet) == ["row", "input", "A", "B", "better"] and sheet.equals(longer[:40]) and len(longer) == 80
    assert 25 < longer.A.eq("billing").sum() < 55
    places = [[attempt.input for attempt in LOG].index(ticket) for ticket in sheet.input]
    assert 10 < sum(place < 125 for place in places) < 30
    assert lift_of(replayed, sheet.assign(better="A"), path).low < 0 < replayed.lift(path).high


def test_formulas_numbers_and_long_texts_are_written_as_plain_text(tmp_path):
    texts = ["=1+1", "@SUM(A1)", 'two\nlines; "quoted"', "007", "naïve \x07 😀", "long " * 9000]
    replayed = lib.replay(
        lambda ticket, memory: ticket if memory else "-1", [Attempt(t, "x", 1) for t in ["a", *texts]]
    )
    with replayed.sheet(tmp_path / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {"'=1+1", "'@SUM(A1)", "'-1", texts[2], "naïve \ufffd 😀"} <= cells and max(map(len, cells)) < 32_767
    book = openpyxl.load_workbook(path := replayed.sheet(tmp_path / "sheet.xlsx"))
    assert {(cell.data_type, cell.value) for cell in book.active["B"]} >= {("s", "=1+1"), ("s", "007")}
    for row in list(book.active)[1:]:
        row[4].value = "B" if row[2].value == "-1" else "A"
    book.save(path)
    assert replayed.lift(path).value == pytest.approx(100 * 6 / 7)


def test_a_sheet_can_be_sorted_edited_and_saved_by_a_spreadsheet(replayed, path, tmp_path):
    lift = lift_of(replayed, sheet := judged(path), path)
    sheet = sheet.sort_values("input").assign(A="01-Feb", B=1.2e10, input="café £5", remark="ok")
    sheet["better"] = " " + sheet.better.str.swapcase()
    sheet.iloc[:, ::-1].to_csv(tmp_path / "saved.csv", sep=";", encoding="cp1252", index=False, lineterminator="\r\n")
    sheet.assign(input="=A1+").to_excel(tmp_path / "saved.xlsx", index=False)
    assert replayed.lift(tmp_path / "saved.csv") == replayed.lift(tmp_path / "saved.xlsx") == lift


def test_blank_rows_are_warned_of_unless_they_are_the_last(replayed, path, tmp_path, capsys):
    sheet, shorter = judged(path), replayed.sheet(tmp_path / "shorter.csv", rows=25)
    stopped = sheet.assign(better=sheet.better.where(sheet.index < 25, ""))
    assert lift_of(replayed, stopped, path) == lift_of(replayed, judged(shorter), shorter)
    assert "Warning" not in capsys.readouterr().err
    skipping = sheet.assign(better=sheet.better.where(sheet.index % 4 != 0, ""))
    lift, whole = lift_of(replayed, skipping, path), lift_of(replayed, sheet, path)
    worst, best = map(float, re.search(r"10 blank.* from (\S+) to (\S+),", capsys.readouterr().err).groups())
    assert worst < min(lift.value, whole.value) and max(lift.value, whole.value) <= best + 0.05


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda sheet: sheet.assign(better=""), "No row is judged"),
        (lambda sheet: sheet.assign(better=["A", "maybe"] * 20), "line 3, 'better' holds 'maybe'"),
        (lambda sheet: pd.concat([sheet, sheet[:1]]), "both line 2 and line 42"),
        (lambda sheet: sheet.assign(row=["", *sheet.row[1:]]), "line 2.* has no id"),
        (lambda sheet: sheet.assign(row=list(sheet.row[::-1])), "only some columns are sorted"),
        (lambda sheet: sheet.drop(columns="row"), "'row'"),
    ],
)
def test_a_spoilt_sheet_is_refused(replayed, path, spoil, words):
    with pytest.raises(BadInput, match=words):
        lift_of(replayed, spoil(judged(path)), path)


@pytest.mark.parametrize("other", [{"memory": Memory(size=9)}, {"most_cases": 149}, {"version": 2}])
def test_another_replay_s_sheet_is_refused(path, other):
    with pytest.raises(BadInput, match="not from this replay"):
        lift_of(lib.replay(agent, LOG, **{"most_cases": 150} | other), judged(path), path)


def test_only_an_untouched_sheet_is_replaced(replayed, path):
    sheet = read_csv_as_text(replayed.sheet(path, rows=3))
    assert len(sheet) == 3
    for theirs in (sheet.assign(better=["", "?", ""]), sheet.assign(remark="hard"), pd.DataFrame({"mine": [1]})):
        theirs.to_csv(path, index=False)
        before = path.read_bytes()
        with pytest.raises(BadInput, match="left as it is"):
            replayed.sheet(path)
        assert path.read_bytes() == before


def test_a_sheet_can_be_read_by_a_rerun_or_in_another_process(replayed, path, tmp_path):
    assert lift_of(lib.replay(agent, LOG, most_cases=150), judged(path), path) == replayed.lift(path)
    rng, out = Random(), tmp_path / "out"
    noisy = lib.replay(lambda *_: {"z": (rng.random(),), "a": {1, 2}}, LOG[:30], out=out)
    sheet = read_csv_as_text(path := noisy.sheet(tmp_path / "noisy.csv"))
    lift = lift_of(noisy, sheet.assign(better="A"), path)
    program = f"import lib; print(lib.Replay(lib.load({str(out)!r})).lift({str(path)!r}))"
    later = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert later.stdout.strip() == str(lift)


def test_a_missing_answer_is_judged_like_any_other(tmp_path):
    replayed = lib.replay(lambda _, memory: "billing" if memory else None, LOG[:20])
    sheet = read_csv_as_text(replayed.sheet(tmp_path / "sheet.csv"))
    assert replayed.changed == 95 and {*sheet.A, *sheet.B} == {"billing", "(no answer)"}
