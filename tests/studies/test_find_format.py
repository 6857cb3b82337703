"""A format search finds a format that is known to be better, and claims none where all are alike."""

import re

import pandas as pd
import pytest

import lib
from benchmarks.formats import lucky_reader
from lib.models.base import Model
from lib.models.simulated import copier, random, reader
from lib.schema.calls import Reply
from lib.studies.search_loop import NEEDS_PREFILL
from tests.support.helpers import agent, cli, mix
from tests.support.results import one_line

FEW = {"formats": ["words", "lesson"], "seeds": 4, "confirm_seeds": 12}


def reads_lessons(request):
    return reader(request) if request.opening else copier(request)


class Talker(Model):
    """A Talker reads labels written in words, rambles at a tally, and doesn't support prefill."""

    name = "talker"

    def __init__(self, fails=False, rambles_at="Tries:"):
        self.calls, self.fails, self.rambles_at = 0, fails, rambles_at

    def answer(self, queue, budget):
        while queue:
            request = queue.popleft()
            self.calls += 1
            probs = reader(request) if "Result:" in request.prompt else random(request)
            words = "Hard to say" if self.rambles_at in request.prompt else max(probs, key=probs.get)
            yield request, Reply("failed", error="no such key") if self.fails else Reply("ok", words)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    return lib.find_format(agent(reads_lessons), out=folder), folder


def tickets(n):
    return pd.DataFrame({"text": [f"<b>ticket</b> {i}" for i in range(n)], "label": list("ABCD") * (n // 4)})


def test_a_planted_format_is_found_and_confirmed_on_fresh_seeds(planted):
    search, _ = planted
    assert search.best == "lesson" and search.template == lib.FORMATS["lesson"]
    assert list(search.table.format) == list(lib.FORMATS)
    searched, confirmed = set(search.searched.seed), set(search.confirmed.seed)
    assert len(searched) == 8 and len(confirmed) == 24 and not searched & confirmed
    assert not (searched | confirmed) & {*lib.design(seeds=5000).seeds, *lib.design(loop_seeds=5000).loop_seeds}
    means = 100 * search.confirmed.pivot_table("score", "format", "condition")
    lead = means.loc["lesson"] - means.loc["numbers"]
    assert search.confirmation.accuracy.value == pytest.approx(lead["true"])
    assert search.confirmation.gap.value == pytest.approx(lead["true"] - lead["flipped"])
    assert re.search(r"The correct route for \w+ is$", search.prompt) and search.prompt in str(search)


def test_a_search_reopens_without_its_model(planted):
    search, folder = planted
    assert str(lib.load_search(folder)) == str(search)
    with pytest.raises(lib.BadInput, match="other"):
        lib.load_search(folder, "other")


@pytest.mark.parametrize(("model", "finding"), [("ref:reader", "default"), ("ref:copier", "none")])
def test_the_default_is_kept_if_the_format_makes_no_difference(model, finding):
    search = lib.find_format(model, **FEW | {"seeds": 8})
    assert (search.finding, search.best, search.confirmation) == (finding, "numbers", None)


def test_a_winner_by_luck_is_not_confirmed():
    searches = [lib.find_format(lucky_reader(luck), **FEW) for luck in range(12)]
    assert sum(search.winner != "numbers" for search in searches) >= 5
    assert sum(search.best != "numbers" for search in searches) <= 1


def test_a_format_that_raises_accuracy_but_not_the_gap_is_not_better():
    def knows_the_rule_in_lessons(request):
        rule = lib.Routing().rule(int(request.key.split("-")[1]))
        right = {route: float(route == rule[lib.Routing().topic(request.input)]) for route in request.choices}
        return mix(0.5 if request.opening else 0, right, random(request))

    search = lib.find_format(agent(knows_the_rule_in_lessons), **FEW)
    assert search.winner == "lesson" and search.confirmation.accuracy.low > 0 and search.best == "numbers"


def test_formats_that_cannot_be_tested_are_listed_and_cannot_win():
    search = lib.find_format(Talker(), formats=["tally", "lesson", "words"], seeds=4)
    table = search.table.set_index("format")
    assert dict(table.status) == {"numbers": "tried", "tally": "invalid", "words": "tried", "lesson": "skipped"}
    assert lib.Report(search.searched.query("format == 'tally'")).failed_check == "unanswered"
    assert table.reason["tally"] and table.reason["lesson"] == NEEDS_PREFILL
    assert search.best == "words" and table.reason["tally"] in one_line(search)


@pytest.mark.parametrize("guard", ["opening", "request"])
def test_a_format_that_a_server_turns_down_is_skipped_and_stays_so(tmp_path, guard):
    class Picky(Talker):
        opens_replies, refusals, spares = True, 0, "Reward:"

        def answer(self, queue, budget):
            if self.spares not in queue[0].prompt and "Result:" not in queue[0].prompt:
                self.refusals += 1
                stop = lib.Stopped("It was rejected.")
                stop.guard = guard
                raise stop
            yield from super().answer(queue, budget)

    model = Picky()
    search = lib.find_format(model, tmp_path, **FEW)
    assert search.best == "words" and search.table.status.iloc[-1] == "skipped"
    refusals = model.refusals
    assert str(lib.find_format(model, tmp_path, **FEW)) == str(search) and model.refusals == refusals
    assert lib.load_search(tmp_path).best == "words"
    model.spares = "nothing at all"
    with pytest.raises(lib.Stopped, match="rejected"):  # the default can't be done without
        lib.find_format(model, **FEW)


def test_failing_calls_stop_the_search():
    with pytest.raises(lib.Stopped, match="no such key"):
        lib.find_format(Talker(fails=True), **FEW)


def test_the_cost_estimate_is_right_and_no_call_is_made_twice(tmp_path):
    model, sizes = Talker(), {"out": tmp_path / "run", **FEW}
    quote = lib.find_format(model, dry_run=True, **sizes)
    assert lib.find_format(model, saved_only=True, **sizes) is None
    assert model.calls == 0 and not sizes["out"].exists()
    lib.find_format(model, **sizes)
    assert model.calls == quote.calls == 2 * (4 + 12) * 4 * 2
    assert lib.find_format(model, dry_run=True, **sizes).calls == 0
    assert lib.find_format(model, saved_only=True, **sizes).best == "words"
    assert not lib.find_format(model, saved_only=True, **sizes | {"formats": ["words", "chat"]}).finished
    lib.find_format(model, **sizes | {"seeds": 5})
    assert model.calls == quote.calls + 2 * 4 * 2


def test_an_interrupted_search_says_so_and_resumes(tmp_path):
    left = [150]

    def reads_lessons_a_while(request):
        left[0] -= 1
        if left[0] == 0:
            raise KeyboardInterrupt
        return reads_lessons(request)

    with pytest.raises(KeyboardInterrupt):
        lib.find_format(agent(reads_lessons_a_while), tmp_path, **FEW)
    assert not lib.load_search(tmp_path).finished and lib.load_search(tmp_path).best == "numbers"
    assert lib.find_format(agent(reads_lessons_a_while), tmp_path, **FEW).best == "lesson"


def test_on_a_table_the_confirmation_shares_no_rows_with_the_search():
    search = lib.find_format(agent(reads_lessons), table=tickets(240), input="text", answer="label", **FEW)

    def texts(rows):
        return set(rows.input) | {entry.input for memory in rows.memory for entry in memory}

    assert search.best == "lesson" and not texts(search.searched) & texts(search.confirmed)
    assert "The correct category for" in search.prompt and "<b>" not in search._repr_html_()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"table": tickets(60), "input": "text", "answer": "label"}, r"60 rows.*needs 8"),
        ({"table": tickets(60)}, "input="),
        ({"formats": ["numbers"]}, "formats="),
        ({"formats": [lib.Template(success="yes")]}, "name="),
        ({"formats": ["lessons"]}, "lessons"),
        ({"confirm_seeds": 4}, "confirm_seeds"),
    ],
)
def test_bad_arguments_are_refused(options, cause):
    with pytest.raises(lib.BadInput, match=cause):
        lib.find_format("ref:reader", **options)


def test_a_function_is_refused_because_it_writes_its_own_prompt():
    with pytest.raises(lib.BadInput, match="its own prompt"):
        lib.find_format(lambda input, memory: "Fig")


def test_the_command_line_estimates_and_runs_it(capsys, tmp_path):
    command = ("formats", "--model", "ref:reader", "--out", tmp_path, "--formats", "words,chat", "--seeds", "2")
    assert "432" in cli(capsys, *command, "--dry-run")[1]
    status, out, _ = cli(capsys, *command)
    assert status == 0 and out.strip() == str(lib.load_search(tmp_path)) and "chat" in out


def test_a_format_that_works_beats_a_default_that_gets_no_answer():
    search = lib.find_format(Talker(rambles_at="Reward:"), **FEW)
    assert search.best == "words" and search.confirmation.gap is None
    assert search.confirmation.default.verdict == "invalid"
