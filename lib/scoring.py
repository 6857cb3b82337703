"""From a raw reply to an answer."""

import re
from collections.abc import Mapping
from functools import lru_cache
from random import Random

_TAG = r"(?:think|thinking|reasoning)>"
# A block may lack its opening (the chat template supplied it) or its end (the reply was cut off).
_THINKING = re.compile(rf"<{_TAG}.*?(?:</{_TAG}|\Z)|\A(?:(?!<{_TAG}).)*?</{_TAG}", re.DOTALL | re.IGNORECASE)
_MARKUP = " \t\r\n*_`\"'“”‘’"


def without_thinking(reply: str) -> str:
    return _THINKING.sub(" ", reply).strip()


def parse(reply: str, choices: tuple[str, ...]) -> str | None:
    """The one choice that a reply names, or None if it names none or several."""
    reply = without_thinking(reply)
    exact, pattern, names = _matcher(choices)
    for whole in (reply, reply.strip(_MARKUP), reply.rstrip(".").strip(_MARKUP)):
        if whole.casefold() in exact:
            return exact[whole.casefold()]
    named = {choice for match in pattern.finditer(reply) for choice in names[(match.lastindex or 0) - 1]}
    return named.pop() if len(named) == 1 else None


def read(status: str, reply: str | None, choices: tuple[str, ...]) -> tuple[str, str | None]:
    """A language model's (outcome, answer). The outcome is ok, unreadable, refused, cut_off or failed."""
    if status in ("failed", "refused"):
        return status, None
    if choices:
        answer = parse(reply or "", choices)
        if status == "cut_off" and answer and _may_go_on(reply or "", answer, choices):
            answer = None
    else:
        answer = (without_thinking(reply or "") or None) if status == "ok" else None
    if answer is None:
        return ("cut_off" if status == "cut_off" else "unreadable"), None
    return "ok", answer


def draw(probabilities: Mapping[str, float], key: str) -> str:
    """One answer. The same key draws the same number, whatever the condition."""
    return Random(key).choices(list(probabilities), list(probabilities.values()))[0]


def _may_go_on(reply: str, answer: str, choices: tuple[str, ...]) -> bool:
    """Was the reply cut where a longer name, which starts with the answer, could have followed?"""
    reply = reply.casefold()
    rest = reply[max(reply.rfind(answer.casefold()), 0) :]
    return any(choice != answer and choice.casefold().startswith(rest) for choice in choices)


@lru_cache(maxsize=64)
def _matcher(choices: tuple[str, ...]) -> tuple[dict[str, str], re.Pattern[str], list[list[str]]]:
    spellings: dict[str, list[str]] = {}
    # Longest first, so that a name inside a longer name isn't counted as well.
    for choice in sorted(choices, key=len, reverse=True):
        words = re.split(r"[\s_]+", choice.rstrip("?.!").strip("_") or choice)
        # A single letter keeps its case, or the article "a" would be category A.
        spelling = f"(?-i:{re.escape(choice)})" if len(choice) == 1 else r"[\s_]+".join(map(re.escape, words)).lower()
        spellings.setdefault(spelling, []).append(choice)
    anywhere = "|".join(f"({spelling})" for spelling in spellings)
    pattern = re.compile(rf"(?<![^\W_])(?<![^\W_]_)(?:{anywhere})(?!_?[^\W_])", re.IGNORECASE)
    return {choice.casefold(): choice for choice in choices}, pattern, list(spellings.values())
