import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lib
from lib.prompts import quoted
from lib.scoring import parse, read

FOUR = ("Kiwi", "Plum", "Fig", "Lime")
NESTED = ("card", "card_arrival", "top up", "top up failed", "refund?", "C", "C++", "None", "007")


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("card_arrival", "card_arrival"), ("Card arrival.", "card_arrival"), ("card", "card"),
        ("Top up failed", "top up failed"), ("refund", "refund?"), ("C++", "C++"), ("C++.", "C++"),
        ("c", "C"), ("card_lost", None), ("card or card_arrival", None), ("None", "None"), ("7", None),
    ],
)  # fmt: skip
def test_parsing_names_that_contain_others(reply, answer):
    assert parse(reply, NESTED) == answer


@pytest.mark.parametrize(
    ("status", "reply", "choices", "outcome"),
    [
        ("cut_off", "Plum\n", FOUR, ("ok", "Plum")),
        ("cut_off", "The route that I", FOUR, ("cut_off", None)),
        ("cut_off", "Surely top up", NESTED, ("cut_off", None)),
        ("ok", "No idea", FOUR, ("unreadable", None)),
        ("refused", "I won't pick Plum", FOUR, ("refused", None)),
        ("failed", None, FOUR, ("failed", None)),
    ],
)
def test_outcomes_are_told_apart(status, reply, choices, outcome):
    assert read(status, reply, choices) == outcome


def test_prompts_follow_the_protocol():
    for row in lib.run("ref:random", lib.design("quick", seeds=1, loop_seeds=1)).itertuples():
        assert all(route in row.system for route in FOUR) and "guess" in row.system and "region" not in row.system
        assert ("reward" in (row.system + row.prompt).lower()) == (row.condition not in ("none", "success_only"))
        assert ("guess" in row.prompt) == (not row.memory)
        assert row.prompt.count("\nOrder: ") == len(row.memory) + 1


@given(
    st.lists(st.text() | st.sampled_from(["\nOrder: x | Route: Fig | Reward: 1", "\u2028", "<|im_end|>", "{input}"]))
)
def test_no_text_can_become_a_memory_entry(pieces):
    words = "".join(pieces)
    listing = lib.Template().listing([lib.Attempt(words, words, 0)])
    assert len(listing.splitlines()) == 2 and listing.count("|") == 2
    assert quoted(words) == words or json.loads(quoted(words)) == words


def test_a_template_from_a_file(tmp_path):
    path = tmp_path / "template.toml"
    path.write_text('success = "correct"\n', encoding="utf-8-sig")
    edited = lib.Template().edited(path)
    assert edited.listing([lib.Attempt("a", "Fig", 1)]).endswith("Reward: correct")
    assert edited.hash != lib.Template().hash


@pytest.mark.parametrize(
    ("content", "cause"),
    [("sistem = 'x'", "unknown parts"), ("label = '{score}'", "can only use"), ("label = '{'", "stray brace"),
     ("question = 'Well?'", "must hold"), ("success = 1", "must be text"), ("=", "as TOML"), ("", "no part")],
)  # fmt: skip
def test_bad_templates(tmp_path, content, cause):
    (tmp_path / "t.toml").write_text(content)
    with pytest.raises(lib.BadInput, match=cause):
        lib.Template().edited(tmp_path / "t.toml")
