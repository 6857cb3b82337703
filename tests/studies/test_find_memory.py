"""A memory search finds a planted memory, claims none where none helps, and its lines really run."""

import contextlib
import html
import re
from collections import Counter
from random import Random

import pandas as pd
import pytest

import lib
from lib import Attempt, Memory
from lib.models.base import Model
from lib.reporting.memory_search import Confirmation, Result
from lib.reporting.sentences import paying_off
from lib.schema.calls import Reply
from lib.stats import Estimate
from tests.support.helpers import cli
from tests.support.teams import (
    CASES,
    FEW,
    NOTHING,
    TEAMS,
    TOPICS,
    Counted,
    alike,
    copier,
    find,
    grade,
    history,
    reader,
    spoiled,
)


def test_a_planted_memory_is_found_among_all_and_confirmed_on_fresh_cases():
    search = find(agent := Counted(copier), memories=None)
    assert (search.finding, search.best.pick) == ("better", "similar") and (
        search.best.votes or search.best.keep == "successes"
    )
    assert len(search.table) == 26 and agent.calls < 26 * len(CASES) / 3
    assert sorted(Counter(search.table.cases).items()) == [(25, 15), (50, 6), (100, 5)]
    fresh = set(search.confirmed.input)
    assert len(fresh) == 100 and not fresh & set(search.searched.input)
    store = search.best.store(history())
    leads = [
        grade(c, store.decide(c.input, copier(c.input, store.recall(c.input)))) - grade(c, copier(c.input, []))
        for c in CASES
    ]
    lead = sum(lead for lead, case in zip(leads, CASES, strict=True) if case.input in fresh)
    assert search.confirmation.lift.value == pytest.approx(lead) and search.confirmation.lead.low > 0


def test_the_default_already_works():
    search = find(reader, memories=[Memory(size=7), FEW[1]])
    assert (search.finding, search.best) == ("default", Memory()) and "already works" in str(search)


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
def test_the_lift_that_is_quoted_is_that_of_the_memory_that_is_advised(winner, default, lead, finding, lift):
    winner, default, lead = (Estimate(value, value - 2, value + 2, 100) for value in (winner, default, lead))
    check = Confirmation(Result(winner, None), Result(default, None), lead, 50, 100, margin=5)
    assert (check.finding, check.lift.value) == (finding, lift)


def test_a_memory_that_hurts_is_never_advised():
    search = find(spoiled)
    assert (search.finding, search.best) == ("none", NOTHING) and "it hurts" in str(search)
    assert "open_store" not in str(search)


def test_an_agent_that_never_sees_its_memory_is_told_so():
    assert "changed no answer" in str(find(lambda ticket, memory: copier(ticket, [])))


def test_a_winner_by_luck_is_not_confirmed():
    searches = [find(lambda t, m, luck=luck: Random(f"{luck}{t}{m}").choice(TEAMS)) for luck in range(4)]
    assert sum(search.table.lift.max() > 0 for search in searches) >= 2
    assert [search.best for search in searches].count(NOTHING) == 4


def test_feedback_changes_what_the_agent_is_shown_in_its_own_words():
    shown = {}

    def watcher(ticket, memory):
        shown.update({attempt.input: attempt.reward for attempt in memory})
        return copier(ticket, memory)

    search = find(watcher, history=history("pass", "fail"), feedback=lib.Feedback(rated=0.5, wrong=1))
    truth = {attempt.input: attempt.reward for attempt in history("pass", "fail")}
    assert all(entry.reward != (truth[entry.input] == "pass") for memory in search.searched.memory for entry in memory)
    assert set(shown.values()) == {"pass", "fail", None} and search.best == NOTHING


def test_without_a_history_the_agent_makes_one_on_other_cases():
    def in_a_tuple(ticket, memory):
        return next((a.output for a in alike(ticket, memory) if a.reward), (Random(ticket).choice(TEAMS),))

    search = find(in_a_tuple, history=None, grade=lambda case, output: output == (case.answer,))
    assert len(search.history) == 100 and not {a.input for a in search.history} & set(search.results.input)
    assert search.best != NOTHING and all(isinstance(attempt.output, tuple) for attempt in search.history)


def test_a_history_that_the_agent_makes_holds_its_own_objects():
    class Team:
        def __init__(self, name):
            self.name = name

    def in_an_object(ticket, memory):
        return next(
            (Team(a.output.name) for a in alike(ticket, memory) if a.reward), Team(Random(ticket).choice(TEAMS))
        )

    search = find(in_an_object, history=None, grade=lambda case, output: output.name == case.answer)
    assert search.best != NOTHING and all(isinstance(attempt.output, Team) for attempt in search.history)


def test_a_history_of_the_cases_themselves_gives_nothing_away():
    search = find(copier, history=[Attempt(case.input, case.answer, 1) for case in CASES])
    assert not any(entry.input == row.input for row in search.results.itertuples() for entry in row.memory)


@pytest.mark.parametrize("past", [history(), None])
def test_it_quotes_resumes_and_reopens(tmp_path, past):
    options = {"out": tmp_path / "run", "version": 1, "history": past}
    agent, whole = Counted(copier, breaks_at=180), Counted(copier)
    quote = find(agent, dry_run=True, **options)
    assert find(agent, saved_only=True, **options) is None and not agent.calls and not options["out"].exists()
    expected = find(whole, history=past)
    with pytest.raises(KeyboardInterrupt):
        find(agent, **options)
    assert "isn't finished" in str(lib.load_search(options["out"])) and lib.load_search(options["out"]).best == NOTHING
    search = find(agent, **options)
    assert whole.calls <= quote.calls and agent.calls <= whole.calls + 1 + 8
    for same in (search, lib.load_search(options["out"]), find(agent, saved_only=True, **options)):
        assert str(same) == str(expected) and same.best == expected.best
    agent.calls = 0
    find(agent, **options)
    assert 0 < agent.calls <= 8  # to see that it is still the same agent
    with pytest.raises(lib.BadInput, match="changed-agent"):
        find(Counted(lambda ticket, memory: "nobody"), **options)


@pytest.mark.parametrize("saved", [False, True])
def test_one_cap_holds_for_the_whole_search(tmp_path, saved):
    with pytest.raises(lib.Stopped, match="cap"):
        find(agent := Counted(copier), cost_per_call=0.01, cap=1.2, out=tmp_path if saved else None)
    assert 100 < agent.calls <= 120


def test_a_memory_that_breaks_the_agent_is_listed_and_not_asked_again(tmp_path):
    agent = Counted(lambda ticket, memory: copier(ticket, [a for a in memory if a.reward > 0]))
    options = {"memories": [Memory(keep="unlabelled")], "out": tmp_path, "version": 1}
    search = find(agent, **options)
    assert (
        "TypeError" in search.table.set_index("memory").reason[repr(Memory(keep="unlabelled"))]
        and search.best == Memory()
    )
    assert find(agent, dry_run=True, **options).calls < 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"agent": lambda ticket, memory: memory[0].output}, "empty memory.*IndexError"),
        ({"grade": lambda case, output: output == case.input}, "check the grader"),
        ({"agent": lambda ticket, memory: 1 / 0, "history": None}, r"(?s)\b8\b.*ZeroDivision"),
        ({"most_cases": 10}, "most_cases"),
        ({"memories": ["successes"]}, "memories.*Memory"),
        ({"memories": [Memory(format="words")]}, "its own prompt"),
        ({"memories": [Memory(embed=lambda texts: 1), Memory(embed=lambda texts: 2)]}, "different names"),
        ({"new_memory": list, "remember": list.append}, "takes no new_memory"),
        ({"feedback": 0.2}, "takes a Feedback"),
    ],
)
def test_a_search_that_could_find_nothing_says_why(options, cause):
    with pytest.raises((lib.BadInput, lib.Stopped), match=cause):
        find(**{"agent": copier} | options)


def shipped(search, folder, **names):
    """Runs the lines of an export's summary in its folder."""
    page = (search.export(folder) / "summary.html").read_text(encoding="utf-8")
    lines = html.unescape(re.search(r"<pre.*?>(.*?)</pre>", page, re.S)[1])
    with contextlib.chdir(folder):
        exec(lines.replace("import rewardflip as lib", "import lib"), names)
    return names


@pytest.mark.parametrize(
    ("good", "bad", "options"), [("pass", "fail", {}), (5, 1, {}), (0, 1, {"lower_is_better": True}), (True, False, {})]
)
def test_the_shipped_file_gives_the_agent_what_the_search_did(tmp_path, good, bad, options):
    seen, embed = {}, lambda texts: [[topic in text for topic in TOPICS] for text in texts]

    def watcher(ticket, memory):
        seen.setdefault(ticket, []).append(memory)
        return copier(ticket, memory)

    memories, past = [Memory(keep="successes", embed=embed)], [*history(good, bad), Attempt("pin 0", "red", user="u1")]
    search = find(watcher, history=past, memories=memories, out=tmp_path / "run", **options)
    assert search.best == memories[0] and str(lib.load_search(tmp_path / "run")) == str(search)
    program = shipped(search, tmp_path / "export", agent=lambda ticket, memory: memory, embed=embed)
    assert all(program["answer"](ticket) in seen[ticket] for ticket in search.confirmed.input)
    for reward in (bad, good):
        program["store"].rate(program["remember"]("new", "red"), reward)
    assert [a.reward for a in program["store"].attempts if a.input == "new"] == [good]
    assert program["store"].forget(user="u1") == 1


def test_the_shipped_file_holds_the_real_ratings_and_not_the_simulated_ones(tmp_path):
    search = find(reader, memories=[Memory()], feedback=lib.Feedback(rated=0.8, wrong=0.05))
    assert shipped(search, tmp_path)["store"].attempts == history()


class ReadsWords(Model):
    name = "reads words"

    def answer(self, queue, budget):
        while queue:
            request = queue.popleft()
            memory = request.memory if "Result:" in request.prompt else []
            known = [attempt.output for attempt in alike(request.input, memory) if attempt.reward]
            yield request, Reply("ok", known[0] if known else Random(request.input).choice(request.choices))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "<b>tickets.csv"
    pd.DataFrame([(case.input, case.answer) for case in CASES], columns=["text", "team"]).to_csv(path, index=False)
    return {"table": path, "input": "text", "answer": "team"}


@pytest.mark.parametrize("options", [{"hide_names": True}, {"history": history("pass", "fail")}])
def test_a_models_format_is_searched_and_its_prompt_is_shipped(table, options, tmp_path):
    search = lib.find_memory(ReadsWords(), **table, **options, memories=[Memory(format=f) for f in ("words", "lesson")])
    assert search.best == Memory(format="words") and list(search.table.status).count("skipped") == 1
    hidden_names = set(search.about.choices) - set(TEAMS)
    assert bool(hidden_names) == ("hide_names" in options) and all(name in str(search) for name in hidden_names)
    store = shipped(search, tmp_path)["store"]
    for row in search.confirmed.query("format == 'words'").itertuples():
        system, user = store.prompt(row.input).messages
        assert (system["content"], user["content"]) == (row.system, row.prompt)


def test_an_export_is_one_page_and_spares_a_memory_that_has_been_used(table, tmp_path):
    search = lib.find_memory(copier, **table, memories=FEW)
    online = lib.learn(copier, **table, memory=search.best, seeds=3)
    page = (search.export(tmp_path, online) / "summary.html").read_text(encoding="utf-8")
    assert str(search.confirmation.lift) in page and "data:image/png" in page and "<b>tickets" not in page
    assert html.escape(paying_off(online.break_even)) in page and str(search.verdict.gap) in page
    assert search.figure().numbers.value.iloc[0] == search.confirmation.lift.value
    program = shipped(search, tmp_path, agent=copier)
    confirmed = search.confirmed[[info.memory == search.best for info in search.confirmed["info"]]]
    assert list(map(program["answer"], confirmed.input)) == list(confirmed.answer)
    program["remember"]("new", "red")
    program["store"].close()
    with pytest.raises(lib.BadInput, match=r"memory\.db"):
        search.export(tmp_path)


def test_the_command(capsys, table, tmp_path):
    command = ("memories", table["table"], "--input", "text", "--answer", "team", "--model", "ref:reader")
    command += ("--out", tmp_path, "--most-cases", "40", "--rated", "0.9", "--cap", "inf")
    status, out, _ = cli(capsys, *command, "--dry-run")
    assert status == 0 and "calls" in out and not (tmp_path / "summary").exists()
    status, out, _ = cli(capsys, *command)
    assert status == 0 and "who rate 90%" in out and (tmp_path / "summary/summary.html").exists()
