"""A replay of a log with no right answers: what is asked, the sheet, and the lift."""

import csv
import re
import subprocess
import sys
from collections import Counter
from datetime import date
from random import Random

import openpyxl
import pandas as pd
import pytest

import lib
from benchmarks.loopback import Reply
from benchmarks.replay import LEAST_HELD, World, simulate
from lib import Attempt, BadInput, Memory
from lib.models.simulated import Simulated
from tests.support import ROOT
from tests.support.helpers import cli
from tests.support.loopback_runs import SERVER, loopback  # noqa: F401

TEAMS = {"invoice": "billing", "parcel": "shipping", "password": "accounts", "app": "software"}
LOG_FILE = ROOT / "data" / "generated_log.jsonl"
COLUMNS = ["--input", "ticket.text", "--output", "routed_to", "--reward", "outcome"]


def right(ticket):
    return TEAMS[ticket.split()[0]]


def made_up(rows, numbers=10**6, rewards=(0, 1)):
    """A log of guesses. With few `numbers`, its tickets repeat."""
    rng, log = Random(0), []
    for _ in range(rows):
        ticket, team = f"{rng.choice(list(TEAMS))} {rng.randrange(numbers)}", rng.choice(list(TEAMS.values()))
        log.append(Attempt(ticket, team, rewards[team == right(ticket)]))
    return log


LOG = made_up(200)


def agent(ticket, memory):
    return next((attempt.output for attempt in reversed(memory) if attempt.reward == 1), "billing")


def answers(replayed, aided):
    rows = replayed.table[(replayed.table.k > 0) == aided]
    return list(rows.sort_values("seed").answer)


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def judged(path):
    """The sheet, filled in by a simulated judge who knows the right answers."""
    sheet = read(path)
    sheet["better"] = [{row.B: "B", row.A: "A"}.get(right(row.input), "same") for row in sheet.itertuples()]
    return sheet


def lift_of(replayed, sheet, path):
    sheet.to_csv(path, index=False)
    return replayed.lift(path)


def true_lift(replayed):
    rows = replayed.table
    correct = rows.answer == rows.input.map(right)
    return 100 * (correct[rows.k > 0].mean() - correct[rows.k == 0].mean())


@pytest.fixture(scope="module")
def replayed():
    return lib.replay(agent, LOG, most_cases=150)


@pytest.fixture
def path(replayed, tmp_path):
    return replayed.sheet(tmp_path / "sheet.csv", rows=40)


def letters(texts):
    return [[text.count(letter) + 0.1 for letter in "aeiop123"] for text in texts]


MEMORIES = [Memory(keep, pick, 3) for keep, pick in zip(lib.memory.KEEP, (*lib.memory.PICK, "similar"), strict=True)]
MEMORIES += [Memory(embed=letters), Memory(pick="recent"), Memory(size=100), Memory(use="vote")]
MEMORIES += [Memory("successes", use="vote", trust=0.3, embed=letters)]


@pytest.mark.parametrize("memory", MEMORIES, ids=repr)
def test_it_equals_a_plain_loop_over_a_store(memory):
    log = [a.relabelled(None) if n % 5 == 0 else a for n, a in enumerate(made_up(90, 6, ("fail", "pass")))]
    log += [Attempt("app 1", f"a later answer {n}", "fail") for n in range(10)]  # which no earlier vote may give
    store, expected, finals, seen = memory.store(scale=("fail", "pass")), Counter(), [], Counter()

    def watched(ticket, attempts):
        seen[ticket, tuple(attempts)] += 1
        return attempts[-1].output if attempts else "billing"

    for place, attempt in enumerate(log):
        if place >= 20:
            finals.append(store.decide(attempt.input, watched(attempt.input, store.recall(attempt.input))))
            expected[attempt.input, ()] += 1
        store.add(attempt)
    expected, seen = set(expected + seen), Counter()
    replayed = lib.replay(watched, log, memory=memory, most_cases=80)
    assert set(seen) == expected
    assert answers(replayed, aided=True) == finals and answers(replayed, aided=False) == ["billing"] * 80
    assert replayed.changed == pytest.approx(100 * sum(final != "billing" for final in finals) / 80)
    assert seen.total() <= (80 if memory.votes else 160)


def test_stars_and_unrated_rows_of_a_file_reach_the_agent_in_their_places():
    frame = pd.DataFrame({"input": list("abcd"), "output": list("wxyz"), "reward": [5, None, 1, None]})
    shown = {}

    def watched(ticket, memory):
        shown[ticket] = max(shown.get(ticket, []), [attempt.reward for attempt in memory], key=len)
        return "x"

    lib.replay(watched, lib.read_log(frame), memory=Memory(pick="recent"))
    assert shown == {"a": [], "b": [5], "c": [5, None], "d": [5, None, 1]}
    best = lib.replay(watched, lib.read_log(frame), memory=Memory("successes"), lower_is_better=True)
    assert [shown.output for memory in best.table.memory for shown in memory] == ["y"]


def test_a_dated_log_recalls_only_earlier_dates():
    days = ["2026-03-03", "2026-03-02", "2026-03-02", "2026-03-01"]
    log = [Attempt(name, "x", 1, at=day) for name, day in zip("dcba", days, strict=True)]
    table = lib.replay(agent, log, time="at").table.query("k > 0")
    shown = {row.input: sorted(attempt.input for attempt in row.memory) for row in table.itertuples()}
    assert shown == {"a": [], "b": ["a"], "c": ["a"], "d": ["a", "b", "c"]}
    for day, words in (("", "Attempt 5 has no at"), ("soon", "'soon'")):
        with pytest.raises(BadInput, match=words):
            lib.replay(agent, [*log, Attempt("e", "x", 1, at=day)], time="at")


def recalled_by_case(log, **options):
    table = lib.replay(agent, log, **options).table.query("k > 0")
    return {row.input: "".join(sorted(attempt.input for attempt in row.memory)) for row in table.itertuples()}


@pytest.mark.parametrize("written", [str, date.fromisoformat, pd.Timestamp])
def test_a_log_saved_newest_first_is_sorted_by_its_only_field_of_dates(written):
    days = {"c": "2026-03-03", "b": "2026-03-02", "a": "2026-03-01"}
    log = [Attempt(name, "x", 1, at=written(day), user=f"u{name}", tags=[day]) for name, day in days.items()]
    assert recalled_by_case(log) == {"a": "", "b": "a", "c": "ab"}
    assert recalled_by_case(log, time=False) == {"c": "", "b": "c", "a": "bc"}


def test_a_log_with_several_fields_of_dates_keeps_its_order_until_one_is_chosen():
    log = [Attempt(name, "x", 1, at=day, closed=day) for name, day in (("b", "2026-03-02"), ("a", "2026-03-01"))]
    assert recalled_by_case(log) == {"b": "", "a": "b"}
    assert any("time='at'" in note for note in lib.replay(agent, log).notes)
    assert recalled_by_case(log, time="closed") == {"a": "", "b": "a"}


def test_an_assumed_order_is_stated_before_the_run_and_in_the_result(capsys):
    frame = pd.DataFrame({"input": ["b", "a"], "output": "x", "reward": [0, 1], "at": ["2026-03-02", "2026-03-01"]})
    replayed = lib.replay(agent, lib.read_log(frame))
    assert "fields=" in capsys.readouterr().err and "fields=" in str(replayed)
    lib.replay(agent, lib.read_log(frame), time=False)
    assert recalled_by_case(lib.read_log(frame, fields=["at"])) == {"a": "", "b": "a"}
    assert "fields=" not in capsys.readouterr().err


def test_a_model_chooses_among_outputs_that_recur_and_gives_its_likeliest():
    model = Simulated("planted:unsure", lambda request: dict(zip(request.choices, (0.2, 0.4, 0.2, 0.2), strict=True)))
    assert set(lib.replay(model, LOG, most_cases=30).table.answer) == {"billing"}
    assert set(lib.replay(model, LOG, most_cases=30, choices=list("abcd")).table.answer) == {"b"}
    voted = lib.replay(model, LOG, most_cases=30, memory=Memory(use="vote", trust=0))
    assert true_lift(voted) > 40
    canned = [Attempt(a.input, a.input if n % 6 == 0 else "Thanks.", a.reward) for n, a in enumerate(LOG)]
    with pytest.raises(BadInput, match="ref:random"):
        lib.replay("ref:random", canned)


def test_a_hosted_model_is_sent_the_store_s_own_prompts_and_only_once(server, tmp_path):
    server.script = lambda _, prompt: Reply("**Software**" if "Reward" in prompt else "billing")
    options = {"most_cases": 10, "base_url": server.url, "out": tmp_path}
    assert lib.replay(SERVER, LOG, **options).changed == lib.replay(SERVER, LOG, **options).changed == 100
    shipped = Memory().store(LOG[:-1], choices=sorted(TEAMS.values())).prompt(LOG[-1].input)
    assert len(server.seen) == 20 and shipped.messages in [seen.body["messages"] for seen in server.seen]


def test_a_vote_counts_outputs_that_are_numbers_for_the_choices():
    log = [Attempt("the same ticket", 2, 1) for _ in range(5)]
    replayed = lib.replay(lambda *_: 1, log, memory=Memory(use="vote"), choices=["1", "2"])
    assert answers(replayed, aided=True) == ["1", "2", "2", "2", "2"]


def test_a_function_s_chances_are_compared_by_their_likeliest_answer():
    replayed = lib.replay(lambda _, memory: {"a": 0.9, "b": 0.1} if memory else {"a": 0.6, "b": 0.4}, LOG[:20])
    assert replayed.changed == 0


@pytest.mark.parametrize("log", [LOG, made_up(200, numbers=5)], ids=["distinct", "repeats"])
def test_judging_every_change_gives_the_true_lift(log, tmp_path):
    replayed = lib.replay(agent, log)
    sheet = judged(path := replayed.sheet(tmp_path / "sheet.csv", rows=1000))
    assert not sheet.duplicated(["input", "A", "B"]).any()
    assert lift_of(replayed, sheet, path).value == pytest.approx(true_lift(replayed)) and true_lift(replayed) > 30


def test_a_question_that_comes_again_is_no_new_evidence(tmp_path):
    widths = []
    for log in (LOG, made_up(200, numbers=2)):
        replayed = lib.replay(agent, log)
        lift = lift_of(replayed, judged(path := replayed.sheet(tmp_path / f"{len(widths)}.csv", rows=1000)), path)
        widths.append(lift.high - lift.low)
    assert widths[1] > 3 * widths[0] and "8 different questions" in repr(replayed)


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
        World(0.3, 0.55, 0.15, 50, 200),
        World(0.9, 0.95, 0.05, 5, 100),
        World(0.02, 1, 0, 20, 100),
        World(0.1, 1, 0, 20, 300, "long tail"),
        World(0.5, 0.55, 0.15, 20, 200, "one common", 0.5),
    ],
)
def test_the_interval_holds_the_true_lift(world):
    found = simulate(world, 200)
    assert found["held"] >= LEAST_HELD and found["mean estimate"] == pytest.approx(world.lift, abs=4)
    assert found["half width"] < {50: 10, 5: 60, 20: 50}[world.rows]  # or it would hold by saying nothing


def test_the_sheet_is_blind_and_a_longer_one_begins_with_it(replayed, path, tmp_path):
    sheet, longer = read(path), read(replayed.sheet(tmp_path / "longer.csv", rows=80))
    assert list(sheet) == ["row", "input", "A", "B", "better"] and sheet.equals(longer[:40]) and len(longer) == 80
    assert 25 < longer.A.eq("billing").sum() < 55
    places = [[attempt.input for attempt in LOG].index(ticket) for ticket in sheet.input]
    assert 10 < sum(place < 125 for place in places) < 30
    assert lift_of(replayed, sheet.assign(better="A"), path).low < 0 < replayed.lift(path).high


def test_texts_stay_text(tmp_path):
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


def test_the_sheet_survives_a_spreadsheet(replayed, path, tmp_path):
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
    sheet = read(replayed.sheet(path, rows=3))
    assert len(sheet) == 3
    for theirs in (sheet.assign(better=["", "?", ""]), sheet.assign(remark="hard"), pd.DataFrame({"mine": [1]})):
        theirs.to_csv(path, index=False)
        before = path.read_bytes()
        with pytest.raises(BadInput, match="left as it is"):
            replayed.sheet(path)
        assert path.read_bytes() == before


def test_the_key_is_found_again(replayed, path, tmp_path):
    assert lift_of(lib.replay(agent, LOG, most_cases=150), judged(path), path) == replayed.lift(path)
    rng, out = Random(), tmp_path / "out"
    noisy = lib.replay(lambda *_: {"z": (rng.random(),), "a": {1, 2}}, LOG[:30], out=out)
    sheet = read(path := noisy.sheet(tmp_path / "noisy.csv"))
    lift = lift_of(noisy, sheet.assign(better="A"), path)
    program = f"import lib; print(lib.Replay(lib.load({str(out)!r})).lift({str(path)!r}))"
    later = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert later.stdout.strip() == str(lift)


@pytest.mark.parametrize("memory", [Memory(), Memory(use="vote")], ids=repr)
def test_a_rerun_reuses_its_calls_and_the_folder_can_be_reported(memory, tmp_path):
    calls = []

    def counting(ticket, attempts):
        calls.append(ticket)
        return agent(ticket, attempts)

    saved, each = {"memory": memory, "out": tmp_path / "out", "version": 1}, 1 if memory.votes else 2
    assert lib.replay(counting, LOG[:100], most_cases=40, dry_run=True, **saved).calls == 40 * each
    assert lib.replay(counting, LOG[:100], most_cases=40, saved_only=True, **saved) is None and not calls
    first = lib.replay(counting, LOG[:100], most_cases=40, **saved)
    assert repr(lib.replay(counting, LOG[:100], most_cases=40, saved_only=True, **saved)) == repr(first)
    assert len(calls) == 40 * each
    report = lib.Report(lib.load(tmp_path / "out"))
    assert report.verdict is None and report.lift is None and str(report) and report.as_json()
    assert (report.export(tmp_path / "export") / "report.html").exists()
    lib.replay(counting, LOG[:110], most_cases=60, **saved)
    assert len(calls) == 60 * each + 4  # four check that the agent is still the same


def test_a_capped_run_has_asked_the_latest_cases(tmp_path):
    saved = {"out": tmp_path, "version": 1, "cost_per_call": 1}
    with pytest.raises(lib.Stopped):
        lib.replay(agent, LOG, cap=41, **saved)
    part = lib.replay(agent, LOG, saved_only=True, **saved)
    assert set(part.table.input) == {attempt.input for attempt in LOG[-20:]} and "20 of its 200" in part.notes[0]


def test_failed_calls_are_left_out_and_a_sheet_outlives_their_repair(tmp_path):
    broken = {attempt.input for attempt in LOG[50:70]}

    def flaky(ticket, memory):
        if memory and ticket in broken:
            raise TimeoutError
        return agent(ticket, memory)

    saved = {"out": tmp_path / "out", "version": 1}
    first = lib.replay(flaky, LOG, **saved)
    assert first.cases == 180 and "20 cases in which a call failed, 20 of them only" in first.notes[0]
    lift = lift_of(first, judged(path := first.sheet(tmp_path / "sheet.csv")), path)
    broken.clear()
    second = lib.replay(flaky, LOG, **saved)
    assert second.cases == 200 and lift.low < second.lift(path).value < lift.high


def test_no_answer_is_judged_like_any_other(tmp_path):
    replayed = lib.replay(lambda _, memory: "billing" if memory else None, LOG[:20])
    sheet = read(replayed.sheet(tmp_path / "sheet.csv"))
    assert replayed.changed == 95 and {*sheet.A, *sheet.B} == {"billing", "(no answer)"}


def test_an_agent_that_is_silent_at_first_has_each_case_counted_once():
    latest = {attempt.input for attempt in LOG[-10:]}
    replayed = lib.replay(lambda ticket, _: None if ticket in latest else "billing", LOG, most_cases=30)
    assert replayed.cases == 30


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"most_cases": 0}, "most_cases"),
        ({"memory": "similar"}, "takes a Memory"),
        ({"choices": "billing"}, "choices= takes a list"),
        ({"time": "at"}, "fields="),
        ({"time": True}, "time="),
        ({"stop_early": True}, "stop_early"),
        ({"new_memory": list, "remember": list.append}, "as a list"),
        ({"saved_only": True}, "version="),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(BadInput, match=words):
        lib.replay(agent, LOG, **options)


@pytest.mark.parametrize("verb", [lambda: lib.find_memory(agent, history=LOG), lambda: lib.learn(agent, LOG)])
def test_a_user_with_only_a_log_is_sent_here(verb):
    with pytest.raises(BadInput, match="replay"):
        verb()


def test_the_command(capsys, tmp_path):
    command = ["replay", LOG_FILE, *COLUMNS, "--model", "ref:random", "--use", "vote", "--out", tmp_path / "out"]
    command += ["--most-cases", 60, "--rows", 30]
    path = tmp_path / "out" / "to_label.csv"
    assert re.search(r"\b60 calls", cli(capsys, *command, "--dry-run")[1])
    assert cli(capsys, *command, "--lift", path)[0] == 2
    assert "of 60 answers" in cli(capsys, *command)[1]
    teams, sheet = dict(pd.read_csv(ROOT / "data" / "generated_tickets.csv").to_numpy()), read(path)
    sheet["better"] = [{row.A: "A", row.B: "B"}.get(teams[row.input], "same") for row in sheet.itertuples()]
    sheet.to_csv(path, index=False)
    status, said, notes = cli(capsys, *command, "--lift", path)
    assert status == 0 and float(re.search(r"interval (\S+) to", said)[1]) > 20 and "30 judged rows" in notes
    assert cli(capsys, *command)[0] == 2 and read(path).equals(sheet)


def test_the_manual_s_example_prints_what_it_shows(capsys, tmp_path, monkeypatch):
    blocks = re.findall(r"```(?:python|text)\n(.*?)```", (ROOT / "docs" / "replay.md").read_text(), re.DOTALL)
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    exec(blocks[0], {})
    assert capsys.readouterr().out == blocks[1]
