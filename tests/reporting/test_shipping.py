"""An exported memory behaves as the one that the search confirmed, and the code on its summary page runs."""

import contextlib
import html
import re
from random import Random

import pandas as pd
import pytest

import lib
from lib import Attempt, Memory
from lib.models.base import Model
from lib.reporting.phrases import with_interval
from lib.reporting.sentences import describe_break_even
from lib.schema.calls import Reply
from tests.support.teams import (
    COLUMNS,
    FEW,
    TEAMS,
    TOPICS,
    alike,
    copier,
    find,
    history,
    reader,
    tickets_table,
)


def run_exported_code(search, folder, **names):
    """Export a search, run the code on its summary page in that folder, and return the names that it defines."""
    page = (search.export(folder) / "summary.html").read_text(encoding="utf-8")
    lines = html.unescape(re.search(r"<pre.*?>(.*?)</pre>", page, re.S)[1])
    with contextlib.chdir(folder):
        exec(lines.replace("import rewardflip as lib", "import lib"), names)
    return names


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
    tickets_table().to_csv(path, index=False)
    return {"table": path, "input": "text", "answer": "team"}


VOTE = Memory(use="vote")


def confirmed_accuracy(search):
    return search.confirmation.unaided + search.confirmation.lift.value


def shipped_answers(search, agent, folder):
    with lib.open_store(search.export(folder) / "memory.db") as store:
        return {ticket: store.decide(ticket, agent(ticket, store.recall(ticket))) for ticket in search.confirmed.input}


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
    program = run_exported_code(search, tmp_path / "export", agent=lambda ticket, memory: memory, embed=embed)
    assert all(program["answer"](ticket) in seen[ticket] for ticket in search.confirmed.input)
    for reward in (bad, good):
        program["store"].rate(program["remember"]("new", "red"), reward)
    assert [a.reward for a in program["store"].attempts if a.input == "new"] == [good]
    assert program["store"].forget(user="u1") == 1


def test_the_shipped_file_holds_the_real_ratings_and_not_the_simulated_ones(tmp_path):
    search = find(reader, memories=[Memory()], feedback=lib.Feedback(rated=0.8, wrong=0.05))
    assert run_exported_code(search, tmp_path)["store"].attempts == history()


@pytest.mark.parametrize("options", [{"hide_names": True}, {"history": history("pass", "fail")}])
def test_a_models_format_is_searched_and_its_prompt_is_run_exported_code(table, options, tmp_path):
    search = lib.find_memory(ReadsWords(), **table, **options, memories=[Memory(format=f) for f in ("words", "lesson")])
    assert search.best == Memory(format="words") and list(search.table.status).count("skipped") == 1
    hidden_names = set(search.about.choices) - set(TEAMS)
    assert bool(hidden_names) == ("hide_names" in options) and all(name in str(search) for name in hidden_names)
    store = run_exported_code(search, tmp_path)["store"]
    for row in search.confirmed.query("format == 'words'").itertuples():
        system, user = store.prompt(row.input).messages
        assert (system["content"], user["content"]) == (row.system, row.prompt)


def test_the_summary_holds_the_figures_and_a_used_memory_file_is_not_replaced(table, tmp_path):
    search = lib.find_memory(copier, **table, memories=FEW)
    online = lib.learn(copier, **table, memory=search.best, seeds=3)
    page = (search.export(tmp_path, online) / "summary.html").read_text(encoding="utf-8")
    assert with_interval(search.confirmation.lift) in page and "data:image/png" in page and "<b>tickets" not in page
    assert html.escape(describe_break_even(online.break_even)) in page and with_interval(search.verdict.gap) in page
    assert search.figure().numbers.value.iloc[0] == search.confirmation.lift.value
    program = run_exported_code(search, tmp_path, agent=copier)
    confirmed = search.confirmed[[info.memory == search.best for info in search.confirmed["info"]]]
    assert list(map(program["answer"], confirmed.input)) == list(confirmed.answer)
    program["remember"]("new", "red")
    program["store"].close()
    with pytest.raises(lib.BadInput, match=r"memory\.db"):
        search.export(tmp_path)


@pytest.mark.parametrize(
    ("names", "spoken"),
    [
        (TEAMS, lambda name: f"**{name.upper()}**"),
        (range(4), lambda name: name),
        (range(4), lambda name: {other: 0.7 if other == name else 0.1 for other in range(4)}),
    ],
    ids=["loosely", "class numbers", "chances of class numbers"],
)
def test_a_shipped_vote_reads_the_agent_as_the_search_did(names, spoken, tmp_path):
    """Only the memory knows the topics, and only the agent knows the words that come once."""
    gold = {f"topic{n % 24} {n}": names[n % 4] for n in range(360)} | {f"w{n}": names[n % 4] for n in range(160)}

    def agent(ticket, memory):
        return spoken(gold[ticket] if ticket.startswith("w") else names[0])

    search = lib.find_memory(
        agent, table=pd.DataFrame(gold.items(), columns=["text", "team"]), **COLUMNS, memories=[VOTE]
    )
    answers = shipped_answers(search, agent, tmp_path)
    assert confirmed_accuracy(search) == pytest.approx(100) and answers == {ticket: gold[ticket] for ticket in answers}


@pytest.mark.parametrize("blank", ["", pd.NA])
def test_unrated_attempts_ship_as_unrated(blank, tmp_path):
    search = find(copier, history=[*history("pass", "fail"), Attempt("card 1", "red", blank)])
    assert search.history[-1].reward is None and (search.export(tmp_path) / "memory.db").exists()


def test_a_reopened_search_leaves_an_exported_memory_alone(tmp_path):
    before = (find(copier, out=tmp_path / "runs", version=1).export(tmp_path / "ship") / "memory.db").read_bytes()
    with pytest.raises(lib.BadInput, match=r"memory\.db"):
        lib.load_search(tmp_path / "runs").export(tmp_path / "ship")
    assert (tmp_path / "ship" / "memory.db").read_bytes() == before
