"""The real results in data/ are complete, match the current prompts, and give the figures in data/README.md."""

import re

import pytest

import lib
from lib import open_questions
from lib.reporting.sentences import verdicts
from lib.stats import points
from tests.support import ROOT

DATA = ROOT / "data"
SMALL = "HuggingFaceTB/SmolLM2-360M-Instruct"
README = (DATA / "README.md").read_text(encoding="utf-8")


def printed(estimate):
    """Write an estimate as data/README.md does."""
    return f"{points(estimate.value)} ({points(estimate.low)} to {points(estimate.high)})"


def test_the_format_search_gives_the_documented_figures():
    search = lib.load_search(DATA / "smollm2-360m-formats")
    assert search.best == "lesson" and search.template == lib.FORMATS["lesson"]
    tried = dict(zip(search.searched.format, search.searched.template, strict=True))
    assert len(tried) == 7 and tried == {name: lib.FORMATS[name].hash for name in tried}
    assert printed(search.confirmation.accuracy) in README and printed(search.confirmation.gap) in README


@pytest.mark.parametrize("folder", ["smollm2-360m-lesson", "smollm3-3b"])
def test_the_routing_runs_give_the_documented_gaps(folder):
    for verdict in verdicts(lib.load(DATA / folder)):
        assert verdict.scope == "planned" and printed(verdict.gap) in README


@pytest.mark.parametrize("folder", ["banking77-vote", "clinc150-vote", "banking77-all-vote"])
def test_the_votes_give_the_documented_lifts_and_ship_no_texts(folder):
    rows = lib.load(DATA / folder)
    for verdict in verdicts(rows):
        assert printed(verdict.lift) in README
    assert_no_texts(rows)


@pytest.mark.parametrize(
    "folder", ["banking77-examples", "clinc150-examples", "banking77-router", "banking77-router-noisy"]
)
def test_the_memory_searches_give_the_documented_lifts_and_ship_no_texts(folder):
    search = lib.load_search(DATA / folder)
    assert printed(search.confirmation.winner_lift) in README and printed(search.confirmation.default_lift) in README
    assert_no_texts(search.results)


def assert_no_texts(rows):
    texts = {*rows.input, *(entry.input for memory in rows.memory for entry in memory)}
    assert all(re.fullmatch(r"row \d+", text) for text in texts) and rows.prompt.isna().all()


@pytest.mark.parametrize("name", ["label_noise", "wording", "position", "harder_rules", "beliefs", "frozen_memories"])
def test_the_open_questions_give_the_documented_figures(name):
    question = getattr(open_questions, name)
    k = int(re.search(rf"q\.{name}: (\d+)", README)[1])
    out = DATA / "smollm2-360m-questions"
    answer = open_questions.ask(question, f"hf:{SMALL}", k=k, template="lesson", out=out, saved_only=True)
    assert not answer.missing and set(answer.numbers.seeds) == {24}
    figures = re.findall(r"([−\d.]+)(?:%| points)? \(95% interval (.*?)\)", answer.sentence)
    assert any(f"{value} ({interval})" in README for value, interval in figures)


@pytest.mark.weights
def test_the_lessons_probabilities_match_a_plain_forward_pass():
    from tests.tiny_models import PlainForwardPass

    plain, routes = PlainForwardPass(SMALL), lib.Routing().about.choices

    def first_tokens(route):
        forms = [lead + form for lead in ("", " ") for form in (route, route.lower())]
        return list({plain.tokenizer.encode(form, add_special_tokens=False)[0] for form in forms})

    rows = lib.load(DATA / "smollm2-360m-lesson").query("k == 8 and condition in ('true', 'flipped')")
    for row in rows.sample(6, random_state=0).itertuples():
        question, opening = row.prompt.split("\n\n[assistant]\n")
        ids = plain.ids(row._replace(prompt=question)) + plain.tokenizer.encode(opening, add_special_tokens=False)
        following = plain.next_token(ids)
        masses = {route: float(following[first_tokens(route)].sum()) for route in routes}
        assert row.mass == pytest.approx(sum(masses.values()), abs=1e-4)
        assert row.probs == pytest.approx({route: mass / row.mass for route, mass in masses.items()}, abs=1e-4)
