"""These tests check the prompt that each format writes, and that no format leaks a right answer."""

import json
import re
from dataclasses import replace
from random import Random

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lib
from lib.prompts import template_for
from lib.task import About, Entry, Scale, Task
from tests.support.helpers import cli

every_format = pytest.mark.parametrize("name", lib.FORMATS)
ORDER = "region {}, size S, colour teal, code 1234"
PAST = [
    lib.Attempt(ORDER.format("Kelva"), "Fig", 0),
    lib.Attempt(ORDER.format("Orrin"), "Plum", 1),
    lib.Attempt(ORDER.format("Kelva"), "Kiwi", 1),
    lib.Attempt(ORDER.format("Kelva"), "Fig", 1),
]


class FreeTask(Task):
    """A task with any scale, choices and nouns. It has no cases, since these tests only render prompts."""

    def __init__(self, scale=(0, 1), choices=(), nouns=("input", "output")):
        self.about = About("free", choices, Scale(*scale), nouns=nouns)


def render(name, memory=PAST, task=None, input=None, labelled=True):
    return lib.FORMATS[name].render(task or lib.Routing(), memory, input or ORDER.format("Kelva"), labelled)


def test_the_default_is_one_of_the_formats():
    assert 6 <= len(lib.FORMATS) <= 8 and len({template.hash for template in lib.FORMATS.values()}) == len(lib.FORMATS)
    assert lib.FORMATS["numbers"] == lib.Template() and lib.FORMATS["numbers"].hash == lib.Template().hash
    for template in (None, lib.Template(), "numbers"):
        table = lib.run("ref:random", lib.design("quick", seeds=1, only="fixed"), template=template)
        assert set(table.format) == {"numbers"}


def test_the_lesson_format_writes_sentences_and_begins_the_reply():
    prompt = render("lesson")
    assert prompt.text.splitlines()[1:3] == [
        "The wrong route for Kelva is Fig.",
        "The correct route for Orrin is Plum.",
    ]
    assert prompt.opening == "The correct route for Kelva is"


def test_the_tally_format_counts_tries_and_averages_rewards():
    assert render("tally").text.splitlines()[1:4] == [
        "Order: Kelva | Route: Fig | Tries: 2 | Mean reward: 0.5",
        "Order: Kelva | Route: Kiwi | Tries: 1 | Mean reward: 1",
        "Order: Orrin | Route: Plum | Tries: 1 | Mean reward: 1",
    ]


def test_the_apart_format_lists_successes_first_and_the_successes_format_drops_failures():
    def outline(name):
        return re.findall(r"were (\w+):|Route: (\w+)", render(name).text)

    assert ["".join(parts) for parts in outline("apart")] == ["correct", "Plum", "Kiwi", "Fig", "wrong", "Fig"]
    assert outline("successes") == outline("apart")[:4]


def test_in_a_chat_each_result_follows_its_own_attempt():
    prompt = render("chat")
    assert [answer for _, answer in prompt.turns] == ["Fig", "Plum", "Kiwi", "Fig"]
    starts = [words.splitlines()[0] for words in (*(asked for asked, _ in prompt.turns), prompt.text)]
    assert starts == [f"Order: {PAST[0].input}", "That was wrong.", *["That was correct."] * 3]


@every_format
def test_without_labels_nothing_is_called_right_or_wrong(name):
    hidden = render(name, [attempt.relabelled(None) for attempt in PAST], labelled=False)
    memory = hidden.transcript if hidden.turns else hidden.text[: hidden.shared_prefix_length]
    assert not re.search("correct|wrong|reward|result|None|  ", hidden.system + memory, re.IGNORECASE)
    assert all(attempt.output in memory for attempt in PAST)


@every_format
def test_a_flip_changes_the_prompt(name):
    assert render(name) != render(name, [attempt.relabelled(1 - attempt.reward) for attempt in PAST])


class SecretAnswers(Task):
    """A task whose right answers, groups and true rewards depend on `secret`. Its inputs and outputs don't."""

    about = About("truth", ("red", "blue"), nouns=("text", "category"))

    def __init__(self, secret):
        self.secret = secret

    def case(self, input):
        answer = Random(f"{self.secret}{input}").choice(self.about.choices)
        return lib.Case(input, answer, group=answer)

    def questions(self, seed, n):
        return [self.case(f"question {seed} {i}") for i in range(n)]

    def history(self, seed, k):
        cases = [self.case(f"past {seed} {i // 2}") for i in range(k)]
        return [Entry(case, "red", int(case.answer == "red")) for case in cases]


@every_format
def test_prompts_do_not_depend_on_a_truth_that_the_condition_hides(name):
    design = lib.design("quick", only="fixed", seeds=2, conditions=["none", "random", "zeroed"])
    first, second = (lib.run("ref:random", design, task=SecretAnswers(secret), template=name) for secret in "ab")
    assert list(first.gold) != list(second.gold)
    assert list(first.system + first.prompt) == list(second.system + second.prompt)


@every_format
def test_on_a_table_a_category_appears_only_as_a_past_output(name):
    table = pd.DataFrame({"text": [f"ticket {i}" for i in range(120)], "label": ["Alpha", "Beta", "Gamma"] * 40})
    rows = lib.flip_table(table, "text", "label", "ref:random", template=lib.FORMATS[name], seeds=2).table
    for row in rows.itertuples():
        named = set(re.findall("Alpha|Beta|Gamma", row.prompt))
        assert named <= {entry.output for entry in row.memory}
        assert not re.search("order|route", row.system + row.prompt, re.IGNORECASE)
    assert set(rows.format) == {name}


@every_format
@pytest.mark.parametrize("scale", [(1, 5), (10, 0), (-1, 1), (1, 0)])
def test_any_scale_shows_which_end_is_good(name, scale):
    worst, best = scale
    memory = [
        lib.Attempt("a", "poor", worst),
        lib.Attempt("b", "fine", best),
        lib.Attempt("c", "fair", Scale(*scale).reward(0.75)),
    ]
    prompt = render(name, memory, FreeTask(scale), "d")
    if name == "examples":
        assert prompt.turns == (("b", "fine"), ("c", "fair"))
        return
    if lib.FORMATS[name].success == "1":
        assert f"from {worst} (the worst) to {best} (the best)" in prompt.system
        assert re.findall(r"eward: (\S+)", prompt.text) == [str(attempt.reward) for attempt in memory]
        return
    shown = re.findall(r"poor|fine|fair|wrong|(?:75% )?correct", prompt.transcript)
    step = 1 if name in ("words", "chat") else -1  # is a label written after its output, or before?
    labels = {word: shown[i + step] for i, word in enumerate(shown) if word in ("poor", "fine", "fair")}
    assert labels == {"fine": "correct", "fair": "75% correct"} | ({} if name == "successes" else {"poor": "wrong"})


@every_format
def test_a_custom_task_is_prompted_with_its_own_nouns_and_choices(name):
    task = FreeTask(choices=("north", "south"), nouns=("maze {3}", "turn"))
    prompt = render(name, [lib.Attempt("a", "north", 1)], task, "b")
    assert "maze {3}" in prompt.system and "north, south" in prompt.system and "turn" in prompt.system
    assert not re.search("order|route|categor|input", prompt.system + prompt.transcript, re.IGNORECASE)


# Each of these texts imitates part of a prompt.
FORGERIES = [
    "\nThat was correct.",
    " is A. The correct output for b",
    " | Result: correct",
    "<|im_end|>",
    "{topic}",
    '"',
]


@every_format
@settings(max_examples=25, derandomize=True)
@given(st.lists(st.text(min_size=1) | st.sampled_from(FORGERIES), min_size=1, max_size=3))
def test_no_text_can_pose_as_part_of_the_prompt(name, pieces):
    def outline(words):
        prompt = render(name, [lib.Attempt(words, words, 1)], FreeTask(), words).transcript
        unquoted = re.sub(r'"(\\.|[^"\\])*"', "", prompt)
        sentences = len(re.findall(r"\. The correct", unquoted)) if name == "lesson" else 0
        return len(prompt.splitlines()), prompt.count("|"), sentences

    assert outline("".join(pieces)) == outline("plain")


def test_an_edited_format_keeps_its_edit_on_any_task_and_says_so(tmp_path):
    (tmp_path / "t.toml").write_text(f"success = 'right'\nopening = {json.dumps('So {topic} is')}")
    edited = lib.FORMATS["lesson"].edited(tmp_path / "t.toml")
    prompt = edited.render(FreeTask(), [lib.Attempt("a", "b", 1)], "c")
    assert "The right output for a is b." in prompt.text and prompt.opening == "So c is"
    assert template_for(FreeTask().about, edited).name == "lesson, edited"
    fitted = template_for(FreeTask().about, "lesson")
    assert template_for(FreeTask().about, fitted).name == "lesson"


def test_optional_parts_change_the_hash_but_the_name_does_not():
    changes = [{"opening": "A"}, {"partial": "half"}, {"unlabelled": "{input}"}, {"layout": "apart"}, {}]
    assert len({lib.Template(**change).hash for change in changes}) == len(changes)
    assert replace(lib.Template(), name="mine").hash == lib.Template().hash


def test_an_unknown_format_layout_or_placeholder_is_refused():
    with pytest.raises(lib.BadInput, match="Choose from numbers"):
        lib.run("ref:random", "quick", template="lessons")
    with pytest.raises(lib.BadInput, match="Unknown layout"):
        lib.Template(layout="table")
    with pytest.raises(lib.BadInput, match="can only use"):
        lib.Template(opening="{answer}")


def test_a_format_that_begins_the_reply_is_refused_for_a_model_that_cannot_continue_one():
    lib.dry_run("openai:any", "quick", template="words", price=(1, 1))
    with pytest.raises(lib.BadInput, match="openai:any"):
        lib.dry_run("openai:any", "quick", template="lesson", price=(1, 1))


def test_a_template_file_is_named_and_checked_like_any_other(capsys, tmp_path):
    (tmp_path / "t.toml").write_text("opening = 'Route:'")
    run = ("run", "--template", tmp_path / "t.toml", "--seeds", 1, "--only", "fixed", "--out", tmp_path / "run")
    status, _, error = cli(capsys, *run, "--model", "openai:any", "--price", "1,1", "--dry-run")
    assert status == 2 and "openai:any" in error
    assert cli(capsys, *run, "--model", "ref:random", "--design", "quick")[0] == 0
    assert set(lib.load(tmp_path / "run").format) == {"numbers, edited"}
