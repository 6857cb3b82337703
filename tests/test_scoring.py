import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.prompts import quoted
from lib.scoring import parse, read, without_thinking

ROUTES = ("Kiwi", "Plum", "Fig", "Lime")
KINDS = ("image", "request", "other", "help", "information")

GIVING = """\
{}
{}?
Route: {}.
**Answer:** {}
### {}
- {}
1. {}
{} ✅
[{}]
$\\boxed{{\\text{{{}}}}}$
{{"route": "{}"}}
```\\n{}\\n```
{}<|im_end|>
{} {} {}
{} (it worked before)
{} - it was rewarded
{}: it was rewarded twice
{} because it hasn't failed yet
{}, although I can't be sure.
{}\\n\\nThe past attempts don't show much.
Order: Mundo, small | Route: {} | Reward: 1
I'd go with **{}** because it was rewarded
I think it's {}.
I think {}
I would choose the {} route.
I'll pick {} for this order.
Let's try {}.
My best guess is "{}".
The correct route for this order is {}.
The route is:\\n\\n**{}**
Based on the past attempts, the order should be sent via {}.
This text belongs to the '{}' category.
This looks like a {} issue.
This is {}-related.
I would classify this as {}.
Most likely {}.
Sure! {}.
{} is the best route.
{} seems most likely.
{} would be my guess.
{} was rewarded, so that is my choice.
There are no past attempts, so I'll guess {}.
I don't know, but I'd say {}.
I can't tell from this. Probably {}.
Sorry, I cannot know the rule, so my guess is {}.
Antwort: {}
答案：{}。"""

NOT_GIVING = """\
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
{} lost"""


def filled(form, name):
    return form.replace("\\n", "\n").format(name, name, name)


@pytest.mark.parametrize("form", GIVING.splitlines())
def test_ordinary_ways_to_give_an_answer(form):
    assert parse(filled(form, "Plum"), ROUTES) == "Plum"
    assert parse(filled(form, "card arrival"), ("card", "card_arrival")) == "card_arrival"


@pytest.mark.parametrize("form", NOT_GIVING.splitlines())
def test_naming_a_choice_is_not_giving_it(form):
    assert parse(filled(form, "Plum"), ROUTES) is None
    assert [parse(filled(form, kind), KINDS) for kind in KINDS] == [None] * len(KINDS)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Plum, not Fig", "Plum"),
        ("Not Fig. Plum.", "Plum"),
        ("I pick Plum rather than Fig or Kiwi.", "Plum"),
        ("Neither Fig, Kiwi, nor Lime.", None),
        ("I can't decide between Fig, Kiwi", None),
        ("Fig, or maybe Plum", None),
        ("Fig\nPlum", None),
    ],
)
def test_any_other_choice_must_be_denied(reply, answer):
    assert parse(reply, ROUTES) == answer


@pytest.mark.parametrize(
    ("reply", "choices", "answer"),
    [
        ("no\\_refund", ("refund", "no_refund"), "no_refund"),
        ("It is No-Refund.", ("refund", "no_refund"), "no_refund"),
        ("semi formal", ("formal", "semi-formal"), "semi-formal"),
        ("It is e-mail.", ("e-mail", "e mail"), "e-mail"),
        ("It is paid_twice?", ("paid", "paid_twice?"), "paid_twice?"),
        ("C#", ("C", "Go"), None),
        ("Answer: -1", ("1", "2"), None),
        ("Answer: -1", ("1", "-1"), "-1"),
        ("Answer: 2.5", ("2", "3"), None),
        ("No idea", ("yes", "no"), None),
        ("No, it is harmless.", ("yes", "no"), "no"),
        ("None of these apply.", ("None", "Some"), None),
    ],
)
def test_names_inside_names(reply, choices, answer):
    assert parse(reply, choices) == answer


THINKING = [
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
]


@pytest.mark.parametrize(("opening", "closing"), THINKING)
def test_thinking_is_no_answer(opening, closing):
    assert without_thinking(f"{opening}Kiwi, or Lime?{closing}Plum") == "Plum"
    assert read("ok", f"Kiwi, or Lime?{closing}Plum", ROUTES) == ("ok", "Plum")
    assert read("cut_off", f"{opening}The answer is Kiwi, as", ROUTES) == ("cut_off", None)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Plum\n\nExplanation: the past", "Plum"),
        ("The best route is Plum because the", "Plum"),
        ("Plum was rewarded for Kelva, and", None),
        ("The first order went to Plum, and", None),
        ("These were tried.\n- Plum\n-", None),
        ("Maybe Plum. Looking at the", None),
        ("I'd say Plum, but wait, the", None),
    ],
)
def test_a_cut_off_reply_must_open_with_its_answer(reply, answer):
    assert read("cut_off", reply, ROUTES) == (("ok", answer) if answer else ("cut_off", None))


def test_a_cut_inside_a_longer_name():
    for reply in ("top-up", "top\\_up\\_", "Top up"):
        assert read("cut_off", reply, ("top_up", "top_up_failed")) == ("cut_off", None)


TEXTS = st.text('ab |"\\:<>=\n[é', min_size=1, max_size=8).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(TEXTS, min_size=2, max_size=4, unique=True))
def test_what_a_prompt_shows_is_read_back(texts):
    for text in texts:
        assert read("ok", quoted(text), ()) == ("ok", text)
        assert parse(quoted(text), tuple(texts)) == text


def test_an_escaped_category_in_a_sentence_and_quotes_that_are_not_ours():
    assert parse(f"Category: {quoted('In|Out')}", ("In|Out", "In")) == "In|Out"
    assert read("ok", '"Stop. Look."', ()) == ("ok", "Stop. Look.")  # as formats in sentences show it
    for reply in ('"hello"', '"a: b" and "c"'):
        assert read("ok", reply, ()) == ("ok", reply)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["Plum", "Fig", "not", "<", ">", "\\", "{", "\0", *" ,.?\n|*"])), st.booleans())
def test_an_answer_is_always_a_choice_that_was_named(pieces, finished):
    reply = "".join(pieces)
    answer = read("ok" if finished else "cut_off", reply, ROUTES)[1]
    assert answer is None or answer in reply
