"""This module reads the answer from a language model's reply, or samples one from its probabilities.

One rule holds in every language: once thinking and markup are removed, the reply must be one of the choices and
nothing else. "**Plum.**" is read as Plum, while "Not Plum" and "I would choose Plum" are unreadable.
"""

import html
import json
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from random import Random

from .prompts import ONE_CLAUSE, quote_for_prompt

# Each family of reasoning models marks its thinking with different tags.
_THOUGHT = r"(?:think|thinking|thought|reasoning)"
_THINKING_START = (
    rf"<(?:\w+:)?{_THOUGHT}>|<\|(?:begin_of|start)_{_THOUGHT}\|>|(?-i:\[THINK\])|◁think▷"
    r"|<\|channel\|?>(?:analysis|thought)"
)
_THINKING_END = (
    rf"</(?:\w+:)?{_THOUGHT}>|<\|end(?:_of)?_{_THOUGHT}\|>|\[/THINK\]|◁/think▷"
    r"|<\|channel\|>final<\|message\|>|assistantfinal|<channel\|>"
)
_THINKING = re.compile(
    rf"(?:{_THINKING_START}).*?(?:{_THINKING_END}|\Z)"  # a block, which lacks its end if the reply was cut off
    rf"|\A(?:(?!{_THINKING_START}).)*?(?:{_THINKING_END})"  # a block that the chat template opened
    r"|<\|(?:return|end)\|>\s*\Z",  # a final control token
    re.DOTALL | re.IGNORECASE,
)
_MARKUP = re.compile(
    r"<(?!s>|del>|strike>)/?\|?\w+\|?>"  # a tag, except for strike-through, which takes an answer back
    r"|```\w*\n"  # the start of a code block
    r"|\\[a-z]+\{|\\(?=\W|_)"  # a LaTeX command, or a backslash that escapes a sign
    r"|^\s*(?:#+|[>•]|-(?! \d)) "  # the mark of a heading, a quotation or a list item
)
_WRAPPING = " \t\r\n*_`\"'“”‘’«»「」()[]{}$"  # characters that may surround an answer
_SENTENCE_ENDS = ".!。"
_MATCHES_NOTHING = "(?!)"


def parse_choice(
    reply: str, choices: tuple[str, ...], cues: tuple[str, ...] = (), labels: tuple[str, ...] = ()
) -> str | None:
    """Return the choice that `reply` gives, or None if the reply is anything other than one choice.

    A prompt that ends in "Route:" may get the reply "Route: Plum | Reward: 1". `cues` are the words that may come
    before the answer in this way, such as "Route". `labels` are those that may follow it, such as "Reward".
    """
    visible = without_thinking(reply)
    bare = _MARKUP.sub("", html.unescape(visible))
    repeated_cue = rf"\A\W*(?:{_any_of(cues)})\W*?[:：]"
    trailing_label = rf"\|\s*(?:{_any_of(labels)}):[^|\n]*\Z"
    bare = re.sub(f"{repeated_cue}|{trailing_label}", "", bare, flags=re.IGNORECASE)
    # The least edited reading comes first, since a choice may itself contain brackets or end in a full stop.
    readings = (visible, bare.strip(), bare.strip(_WRAPPING), bare.lstrip(_WRAPPING).rstrip(_WRAPPING + _SENTENCE_ENDS))
    choice_by_spelling = _choices_by_spelling(choices)
    for reading in readings:
        choice = choice_by_spelling.get(reading) or choice_by_spelling.get(_normalise_name(reading))
        if choice:
            return choice
    return None


def read_reply(
    status: str, reply: str | None, choices: tuple[str, ...], cues: tuple[str, ...] = (), labels: tuple[str, ...] = ()
) -> tuple[str, str | None]:
    """Return the (outcome, answer) of a language model's reply.

    The outcome is "ok", "unreadable", "refused", "cut_off" or "failed", and only "ok" comes with an answer. `status` is
    the outcome that the model reported. Without `choices`, the answer is free text. `parse_choice` explains `cues`
    and `labels`.
    """
    if status in ("failed", "refused"):
        return status, None
    answer = parse_choice(reply or "", choices, cues, labels) if choices else _unquote(without_thinking(reply or ""))
    if status == "cut_off":
        # A reply that was cut off counts only if it is a whole choice, and can't be the start of a longer one.
        is_complete = bool(choices and answer and not _is_start_of_another_choice(answer, choices))
        if not is_complete:
            return status, None
    if not answer:
        return "unreadable", None
    return "ok", answer


def sample_answer(probabilities: Mapping[str, float], key: str) -> str:
    """Sample one answer from `probabilities`. The same `key` gives the same random number in every condition."""
    return Random(key).choices(list(probabilities), list(probabilities.values()))[0]


def without_thinking(reply: str) -> str:
    """Return the reply without the blocks in which a reasoning model thinks aloud."""
    return _THINKING.sub(" ", reply).strip()


def _any_of(words: tuple[str, ...]) -> str:
    """Return a regular expression that matches any of these words."""
    return "|".join(map(re.escape, words)) or _MATCHES_NOTHING


def _unquote(reply: str) -> str:
    """Undo the quoting that a prompt would have put on this text. Quotes that the model added itself are kept."""
    if not reply.startswith('"'):
        return reply
    try:
        inner: str = json.loads(reply, strict=False)
    except ValueError:
        return reply
    prompt_would_quote_it = quote_for_prompt(inner, ONE_CLAUSE) != inner
    return inner if prompt_would_quote_it else reply


def _is_start_of_another_choice(answer: str, choices: tuple[str, ...]) -> bool:
    return any(choice != answer and _normalise_name(choice).startswith(_normalise_name(answer)) for choice in choices)


def _normalise_name(name: str) -> str:
    """Return the name in lower case, with a single space wherever spaces, underscores or hyphens join its words."""
    name = unicodedata.normalize("NFKC", name).casefold()
    name = name.replace("i\u0307", "i").replace("ı", "i")  # the Turkish dotted İ and dotless ı both count as i
    return re.sub(r"[\s_]+|(?<=[^\W\d])-(?=\w)", " ", name).strip()


@lru_cache(maxsize=64)
def _choices_by_spelling(choices: tuple[str, ...]) -> dict[str, str | None]:
    """Map each accepted spelling to its choice.

    A loose spelling that fits two choices maps to None. A choice's exact spelling always maps to that choice.
    """
    by_spelling: dict[str, str | None] = {}
    for choice in choices:
        spellings = {choice, choice.rstrip("?.!"), quote_for_prompt(choice), quote_for_prompt(choice).strip('"')} - {""}
        for spelling in map(_normalise_name, spellings):
            is_ambiguous = by_spelling.get(spelling, choice) != choice
            by_spelling[spelling] = None if is_ambiguous else choice
    for choice in choices:
        by_spelling[quote_for_prompt(choice)] = choice
        by_spelling[choice] = choice
    return by_spelling
