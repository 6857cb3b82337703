"""A replay asks each of a log's latest inputs with no memory, and with a memory of the rows before it."""

import re
from collections import Counter
from datetime import date

import pandas as pd
import pytest

import lib
from benchmarks.loopback import Reply
from lib import Attempt, BadInput, Memory
from lib.models.simulated import Simulated
from tests.support import ROOT
from tests.support.helpers import cli
from tests.support.loopback_runs import SERVER, loopback  # noqa: F401
from tests.support.replays import LOG, TEAMS, agent, guessed_log, judged, lift_of, read_csv_as_text, true_lift

LOG_FILE = ROOT / "data" / "generated_log.jsonl"

COLUMNS = ["--input", "ticket.text", "--output", "routed_to", "--reward", "outcome"]


def answers(replayed, with_memory):
    rows = replayed.table[(replayed.table.k > 0) == with_memory]
    return list(rows.sort_values("seed").answer)


def letters(texts):
    return [[text.count(letter) + 0.1 for letter in "aeiop123"] for text in texts]


MEMORIES = [Memory(keep, pick, 3) for keep, pick in zip(lib.memory.KEEP, (*lib.memory.PICK, "similar"), strict=True)]

MEMORIES += [Memory(embed=letters), Memory(pick="recent"), Memory(size=100), Memory(use="vote")]

MEMORIES += [Memory("successes", use="vote", trust=0.3, embed=letters)]


def recalled_by_case(log, **options):
    table = lib.replay(agent, log, **options).table.query("k > 0")
    return {row.input: "".join(sorted(attempt.input for attempt in row.memory)) for row in table.itertuples()}


@pytest.mark.parametrize("memory", MEMORIES, ids=repr)
def test_a_replay_equals_a_plain_loop_over_a_store(memory):
    log = [a.relabelled(None) if n % 5 == 0 else a for n, a in enumerate(guessed_log(90, 6, ("fail", "pass")))]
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
    assert answers(replayed, with_memory=True) == finals and answers(replayed, with_memory=False) == ["billing"] * 80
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
    for day, words in (("", "Attempt 5"), ("soon", "'soon'")):
        with pytest.raises(BadInput, match=words):
            lib.replay(agent, [*log, Attempt("e", "x", 1, at=day)], time="at")


@pytest.mark.parametrize("written", [str, date.fromisoformat, pd.Timestamp])
def test_a_log_saved_newest_first_is_sorted_by_its_only_field_of_dates(written):
    days = {"c": "2026-03-03", "b": "2026-03-02", "a": "2026-03-01"}
    log = [Attempt(name, "x", 1, at=written(day), user=f"u{name}", tags=[day]) for name, day in days.items()]
    assert recalled_by_case(log) == {"a": "", "b": "a", "c": "ab"}
    assert recalled_by_case(log, time=False) == {"c": "", "b": "c", "a": "bc"}


@pytest.mark.parametrize("time", [None, "created"])
def test_a_file_saved_newest_first_is_sorted_by_a_column_of_dates_that_was_not_read(tmp_path, time):
    rows = ["created,input,output,reward", "2025-01-04,c,x,1", "2025-01-03,,x,1", "2025-01-02,b,x,", "2025-01-01,a,x,0"]
    (tmp_path / "log.csv").write_text("\n".join(rows))
    log = lib.read_log(tmp_path / "log.csv")
    assert recalled_by_case(log, time=time) == {"a": "", "b": "a", "c": "ab"}
    assert recalled_by_case(log, time=False) == {"c": "", "b": "c", "a": "bc"}


def test_a_log_with_several_fields_of_dates_keeps_its_order_until_one_is_chosen():
    log = [Attempt(name, "x", 1, at=day, closed=day) for name, day in (("b", "2026-03-02"), ("a", "2026-03-01"))]
    assert recalled_by_case(log) == {"b": "", "a": "b"}
    assert any("time='at'" in note for note in lib.replay(agent, log).notes)
    assert recalled_by_case(log, time="closed") == {"a": "", "b": "a"}


def test_an_assumed_order_is_stated_before_the_run_and_in_the_result(capsys):
    log = lib.read_log(pd.DataFrame({"input": ["b", "a"], "output": "x", "reward": [0, 1]}))
    replayed = lib.replay(agent, log)
    assert "No dates" in capsys.readouterr().err and any("No dates" in note for note in replayed.notes)
    lib.replay(agent, log, time=False)
    assert "No dates" not in capsys.readouterr().err


def test_a_model_chooses_its_most_probable_answer_among_the_logs_recurring_outputs():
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
    assert answers(replayed, with_memory=True) == ["1", "2", "2", "2", "2"]


def test_a_functions_probabilities_are_compared_by_the_most_probable_answer():
    replayed = lib.replay(lambda _, memory: {"a": 0.9, "b": 0.1} if memory else {"a": 0.6, "b": 0.4}, LOG[:20])
    assert replayed.changed == 0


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


def test_failed_calls_are_left_out_and_a_sheet_stays_valid_once_they_succeed(tmp_path):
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


def test_an_agent_that_is_silent_at_first_has_each_case_counted_once():
    latest = {attempt.input for attempt in LOG[-10:]}
    replayed = lib.replay(lambda ticket, _: None if ticket in latest else "billing", LOG, most_cases=30)
    assert replayed.cases == 30


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"most_cases": 0}, "most_cases"),
        ({"memory": "similar"}, "memory="),
        ({"choices": "billing"}, "choices="),
        ({"time": "at"}, "fields="),
        ({"time": True}, "time="),
        ({"stop_early": True}, "stop_early"),
        ({"new_memory": list, "remember": list.append}, "new_memory="),
        ({"saved_only": True}, "version="),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(BadInput, match=words):
        lib.replay(agent, LOG, **options)


@pytest.mark.parametrize("verb", [lambda: lib.find_memory(agent, history=LOG), lambda: lib.learn(agent, LOG)])
def test_find_memory_and_learn_point_a_user_with_only_a_log_to_replay(verb):
    with pytest.raises(BadInput, match="replay"):
        verb()


def test_the_command_line_estimates_and_runs_it(capsys, tmp_path):
    command = ["replay", LOG_FILE, *COLUMNS, "--model", "ref:random", "--use", "vote", "--out", tmp_path / "out"]
    command += ["--most-cases", 60, "--rows", 30]
    path = tmp_path / "out" / "to_label.csv"
    assert re.search(r"\b60 calls", cli(capsys, *command, "--dry-run")[1])
    assert cli(capsys, *command, "--lift", path)[0] == 2
    assert cli(capsys, *command)[0] == 0 and lib.Replay(lib.load(tmp_path / "out")).cases == 60
    teams, sheet = dict(pd.read_csv(ROOT / "data" / "generated_tickets.csv").to_numpy()), read_csv_as_text(path)
    sheet["better"] = [{row.A: "A", row.B: "B"}.get(teams[row.input], "same") for row in sheet.itertuples()]
    sheet.to_csv(path, index=False)
    status, said, notes = cli(capsys, *command, "--lift", path)
    assert status == 0 and float(re.search(r"interval (\S+) to", said)[1]) > 20 and "30 judged rows" in notes
    assert cli(capsys, *command)[0] == 2 and read_csv_as_text(path).equals(sheet)


def test_the_manual_s_example_prints_what_it_shows(capsys, tmp_path, monkeypatch):
    blocks = re.findall(r"```(?:python|text)\n(.*?)```", (ROOT / "docs" / "replay.md").read_text(), re.DOTALL)
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    exec(blocks[0], {})
    assert capsys.readouterr().out == blocks[1]


def test_the_result_opens_with_the_share_of_answers_that_changed():
    replayed = lib.replay(agent, LOG, most_cases=50)
    finding = " ".join(str(replayed).split("\n\n")[0].split())
    assert f"changed {replayed.changed:.1f}%" in finding and "8 most similar past attempts" in finding
    assert f"changed {replayed.changed:.1f}%" in replayed._repr_html_()
