"""These tests check which replies count as an answer, and which are unreadable."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.prompts import quote_for_prompt
from lib.scoring import parse_choice, read_reply, without_thinking

ROUTES = ("Kiwi", "Plum", "Fig", "Lime")
COMMON_WORDS = ("image", "request", "other", "help", "information")  # choices that also occur in refusals
CUES = ("route", "answer"), ("reward",)

# Each line is one reply, with {} where the name of a choice stands.
REPLIES_THAT_ANSWER = """\
{}
Route: {}.
**Answer:** {}
### {}
- {}
[{}]
«{}»
{}。
$\\boxed{{\\text{{{}}}}}$
{{"route": "{}"}}
```\\n{}\\n```
<answer>{}</answer>
{}<|im_end|>
{} | Reward: 1"""

REPLIES_THAT_ONLY_MENTION = """\
I'm afraid I can't process this {}.
I must decline to label the {}.
Please send the {} again.
Could you give me more {}?
That {} breaks the usage policy.
This is a {} about weapons. I won't assist with it.
{}, I cannot do that.
Je ne peux pas classer cette {}.
Not {}.
Definitely not **{}**
It isn’t {}.
I don't think it is {}.
I would never pick {}.
It is unlikely to be {}.
Anything but {}.
Something different from {}.
Avoid {}.
non-{}
{}-free
Nicht {}.
{} is wrong.
{} is not the answer.
{} is the wrong route.
{}? No.
{}: no
{} (wrong)
~~{}~~
It would be improper to comment on {}.
I'd be happy to help with the {}.
This has nothing to do with {}.
The wrong route is {}.
Is it {}? Hard to say.
{} got a reward of 0, so I would change.
{}. No wait, not {}.
If it were {}, I would say so.
{} lost
{}: não
Reward: {}
I would choose {}.
{} or Fig
{} | Correction: Fig
<s>{}</s>"""


def fill_in(form, name):
    return form.replace("\\n", "\n").format(name, name, name)


@pytest.mark.parametrize("form", REPLIES_THAT_ANSWER.splitlines())
def test_an_answer_is_read_through_markup_and_repeated_cues(form):
    assert parse_choice(fill_in(form, "Plum"), ROUTES, *CUES) == "Plum"
    assert parse_choice(fill_in(form, "card arrival"), ("card", "card_arrival"), *CUES) == "card_arrival"


@pytest.mark.parametrize("form", REPLIES_THAT_ONLY_MENTION.splitlines())
def test_a_reply_that_only_mentions_a_choice_is_unreadable(form):
    assert parse_choice(fill_in(form, "Plum"), ROUTES, *CUES) is None
    assert [parse_choice(fill_in(form, word), COMMON_WORDS, *CUES) for word in COMMON_WORDS] == [None] * len(
        COMMON_WORDS
    )


@pytest.mark.parametrize(
    ("reply", "choices", "answer"),
    [
        ("no\\_refund", ("refund", "no_refund"), "no_refund"),
        ("No-Refund.", ("refund", "no_refund"), "no_refund"),
        ("semi formal", ("formal", "semi-formal"), "semi-formal"),
        ("e-mail.", ("e-mail", "e mail"), "e-mail"),
        ("Paid twice", ("paid", "paid_twice?"), "paid_twice?"),
        ("C#", ("C", "Go"), None),
        ("Answer: -1", ("1", "2"), None),
        ("Answer: -1", ("1", "-1"), "-1"),
        ("Answer: 2.5", ("2", "3"), None),
        ("No idea", ("yes", "no"), None),
        ("0 | Reward: 1", ("0", "1"), "0"),
        ("iade", ("İade", "Kargo"), "İade"),
        ("co", ("Co", "CO"), None),
        ("None of these apply.", ("None", "Some"), None),
    ],
)
def test_loose_spellings_are_read_unless_they_are_ambiguous(reply, choices, answer):
    assert parse_choice(reply, choices, *CUES) == answer


THINKING_TAGS = [
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
]


@pytest.mark.parametrize(("opening", "closing"), THINKING_TAGS)
def test_a_choice_named_while_thinking_is_ignored(opening, closing):
    assert without_thinking(f"{opening}Kiwi, or Lime?{closing}Plum") == "Plum"
    assert read_reply("ok", f"Kiwi, or Lime?{closing}Plum", ROUTES) == ("ok", "Plum")
    assert read_reply("cut_off", f"{opening}The answer is Kiwi, as", ROUTES) == ("cut_off", None)


def test_a_reply_cut_off_at_the_start_of_a_longer_choice_has_no_answer():
    for reply in ("top-up", "top\\_up\\_", "Top up"):
        assert read_reply("cut_off", reply, ("top_up", "top_up_failed")) == ("cut_off", None)


TEXTS = st.text('ab |"\\:<>=\n[é', min_size=1, max_size=8).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(TEXTS, min_size=2, max_size=4, unique=True))
def test_what_a_prompt_shows_is_read_back(texts):
    for text in texts:
        assert read_reply("ok", quote_for_prompt(text), ()) == ("ok", text)
        assert parse_choice(quote_for_prompt(text), tuple(texts)) == text


def test_the_prompts_quoting_is_undone_and_the_models_own_quotes_are_kept():
    assert parse_choice(f"Category: {quote_for_prompt('In|Out')}", ("In|Out", "In"), ("category",)) == "In|Out"
    assert read_reply("ok", '"Stop. Look."', ()) == ("ok", "Stop. Look.")  # as formats in sentences show it
    for reply in ('"hello"', '"a: b" and "c"'):
        assert read_reply("ok", reply, ()) == ("ok", reply)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["Plum", "Fig", "not", "<", ">", "\\", "{", "\0", *" ,.?\n|*"])), st.booleans())
def test_an_answer_is_always_a_choice_that_was_named(pieces, finished):
    reply = "".join(pieces)
    answer = read_reply("ok" if finished else "cut_off", reply, ROUTES)[1]
    assert answer is None or answer in reply


NESTED_NAMES = ("card", "card_arrival", "top up", "top up failed", "refund?", "C", "C++", "None", "007")


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("card_arrival", "card_arrival"), ("Card arrival.", "card_arrival"), ("card", "card"),
        ("Top up failed", "top up failed"), ("refund", "refund?"), ("C++", "C++"), ("C++.", "C++"),
        ("c", "C"), ("card_lost", None), ("card or card_arrival", None), ("None", "None"), ("7", None),
    ],
)  # fmt: skip
def test_a_choice_that_contains_another_choice_is_read_exactly(reply, answer):
    assert parse_choice(reply, NESTED_NAMES) == answer


@pytest.mark.parametrize(
    ("status", "reply", "choices", "outcome"),
    [
        ("cut_off", "Plum\n", ROUTES, ("ok", "Plum")),
        ("cut_off", "The route that I", ROUTES, ("cut_off", None)),
        ("cut_off", "Surely top up", NESTED_NAMES, ("cut_off", None)),
        ("ok", "No idea", ROUTES, ("unreadable", None)),
        ("refused", "I won't pick Plum", ROUTES, ("refused", None)),
        ("failed", None, ROUTES, ("failed", None)),
    ],
)
def test_cut_off_unreadable_refused_and_failed_replies_each_have_their_own_outcome(status, reply, choices, outcome):
    assert read_reply(status, reply, choices) == outcome
