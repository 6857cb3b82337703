"""Each open question finds an effect in an agent that is built to have it, and finds none in the others."""

from dataclasses import replace

import pytest

import lib
from lib import open_questions as q
from lib.ideal import uniform_over
from lib.models.simulated import copier, random, reader
from lib.routing import SUGGESTED_ROUTES, Routing
from tests.support.helpers import agent, mix

SMALL = lib.design("quick", seeds=2, loop_seeds=2)


def reads_only_words(request):
    return reader(request) if "correct" in request.system else copier(request)


def sees_only_the_end(request):
    region = request.input.split(",")[0]
    recent = replace(request, evidence=[(a.output, a.reward) for a in request.memory[-2:] if region in a.input])
    return mix(0.5, reader(recent), copier(recent))


def reads_only_the_easy_rule(request):
    easy = len(request.choices) == 4 and not request.changing and len(request.evidence) == 4
    return reader(request) if easy else random(request)


def believer(request):
    suggested = next(route for region, route in SUGGESTED_ROUTES.items() if region in request.input)
    return mix(0.6, uniform_over([suggested], request.choices), reader(request))


def stubborn(request):
    """Read the labels, but stay with the first answer for as long as the memory holds no other."""
    answers = [answer for answer, _ in request.evidence]
    if len(answers) < 2 or len(set(answers)) == 1:
        return uniform_over(answers or ["Plum"], request.choices)
    return reader(request)


QUESTIONS = [q.label_noise, q.wording, q.position, q.harder_rules, q.beliefs, q.frozen_memories]


@pytest.mark.parametrize("readout", ["exact", "sample"])
@pytest.mark.parametrize(
    ("question", "k", "planted", "without"),
    [
        (q.label_noise, 8, reader, [copier]),
        (q.wording, 8, reads_only_words, [reader, copier]),
        (q.position, 8, sees_only_the_end, [reader, copier]),
        (q.harder_rules, 16, reader, [reads_only_the_easy_rule, copier]),
        (q.beliefs, 8, believer, [reader, copier]),
        (q.frozen_memories, 16, stubborn, [reader, copier]),
    ],
)
def test_a_planted_effect_is_found_and_none_without(question, k, planted, without, readout):
    found = [q.ask(question, agent(policy, readout), k=k).found for policy in (planted, *without)]
    assert found == [True] + [False] * len(without)


def test_noise_is_found_to_stop_helping_where_it_should():
    leads = q.ask(q.label_noise, "ref:reader", lib.design(seeds=96)).numbers.set_index("variant")
    assert leads.value.is_monotonic_decreasing
    assert leads.low["25%"] > 0 and leads.low["50%"] < 0 < leads.high["50%"] and leads.value["100%"] == -25


def test_each_harder_rule_gives_the_models_gap_and_the_ideal_readers():
    guesser, ideal = (q.ask(q.harder_rules, name, k=16) for name in ("ref:random", "ref:reader"))
    assert list(guesser.numbers.value) == [0, 0, 0, 0]
    assert list(ideal.numbers.value) == pytest.approx(list(ideal.numbers["ideal reader"]))
    assert all(
        f"{value:.1f} points" in figure for value, figure in zip(ideal.numbers.value, ideal.figures, strict=True)
    )


@pytest.mark.parametrize("k", [4, 16])
def test_after_a_change_the_memories_have_about_the_size_asked_for(k, tmp_path):
    q.ask(q.harder_rules, "ref:reader", SMALL, k=k, out=tmp_path)
    sizes = lib.load(tmp_path).query("experiment == 'loop'").memory.map(len)
    assert sizes[sizes > sizes.max() / 2].mean() == pytest.approx(k, rel=0.15)


def test_after_a_change_the_ideal_reader_beats_one_that_trusts_old_labels():
    def never_forgets(request):
        return reader(replace(request, changing=False))

    design = lib.design(only="loop", conditions=["true"], trials=36)
    scores = [
        lib.run(agent(p), design, task=Routing(change_at=12)).query("block == 6").score.mean()
        for p in (reader, never_forgets)
    ]
    assert scores[0] > 0.9 > 0.6 > scores[1]


def test_a_rule_on_two_fields_depends_on_both():
    answers = {case.group: case.answer for case in Routing(two_fields=True).questions(10_001, 8)}
    assert len(answers) == 8 and all(answers[f"{r} S"] != answers[f"{r} L"] for r in Routing().rule(10_001))


def test_frozen_memories_are_the_ones_the_loop_wrote(tmp_path):
    q.ask(q.frozen_memories, "ref:reader", "quick", k=8, out=tmp_path)
    table = lib.load(tmp_path)
    written = table.query("experiment == 'loop' and condition == 'flipped' and trial == 8")
    frozen = table[table.task.str.contains("flipped loop")].query("condition == 'flipped' and trial == 0")
    assert list(frozen.memory) == list(written.memory) and len(frozen) == 8


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_question_is_estimated_asked_in_a_format_and_read_back_without_its_model(question, tmp_path):
    calls = []

    def counted(request):
        calls.append(request.opening)
        return reader(request)

    model, options = agent(counted), {"template": "lesson", "out": tmp_path}
    quote = q.quote(question, model, SMALL, **options)
    before = q.ask(question, model, SMALL, saved_only=True, **options)
    assert not calls and before.numbers.empty and before.missing == quote.calls
    answer = q.ask(question, model, SMALL, **options)
    assert all(calls) and 0.6 * quote.calls <= len(calls) <= quote.calls
    assert q.quote(question, model, SMALL, **options).calls == 0
    saved = q.ask(question, model.name, SMALL, saved_only=True, **options)  # no spec could open this name
    assert saved.sentence == answer.sentence and saved.numbers.equals(answer.numbers) and not saved.missing
    assert q.ask(question, model.name, lib.design(SMALL, orders=9, trials=13), saved_only=True, **options).missing


def test_wording_varies_the_words_within_a_format():
    def only_correct(request):
        return reader(request) if request.opening.startswith("The correct") else copier(request)

    answer = q.ask(q.wording, agent(only_correct), "quick", template="lesson")
    assert answer.found and list(answer.numbers.variant) == ["correct / wrong", "right / incorrect", "good / bad"]
    assert list(answer.numbers.value > 0) == [True, False, False]


@pytest.mark.parametrize("template", ["tally", lib.Template(label="", explanation="")])
def test_wording_does_not_apply_where_no_reward_is_spelled(template):
    answer = q.ask(q.wording, "ref:reader", template=template)
    assert answer.numbers.empty and not answer.found and not answer.missing


def test_one_cap_holds_for_all_the_studies_of_a_question_without_a_folder():
    asked = []

    def priced(order, memory):
        asked.append(order)
        return "Fig"

    with pytest.raises(lib.Stopped, match="cap"):
        q.ask(q.position, priced, SMALL, cost_per_call=1, cap=(cap := q.quote(q.position, priced, SMALL).calls // 2))
    assert 0 < len(asked) <= cap


def test_a_stopped_question_does_not_give_one_studys_cost_as_the_cost_of_resuming(tmp_path):
    with pytest.raises(lib.Stopped, match=r"goes on from there\.$"):
        q.ask(q.position, lambda order, memory: "Fig", SMALL, cost_per_call=1, cap=15, version=1, out=tmp_path)


def test_an_answer_prints_its_finding_and_then_its_figures():
    answer = q.ask(q.beliefs, "ref:reader", SMALL)
    printed = " ".join(str(answer).split())
    assert answer.finding.startswith("ref:reader (simulated)") and printed.startswith(answer.finding)
    assert answer.figures and all(figure in printed for figure in answer.figures)
