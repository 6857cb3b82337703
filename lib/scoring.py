"""From a raw reply to an answer, by one rule in any language: it must be a name and nothing else."""

import html
import json
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from random import Random

from .prompts import ONE_CLAUSE, quoted

_THOUGHT = r"(?:think|thinking|thought|reasoning)"
_OPENING = rf"<(?:\w+:)?{_THOUGHT}>|<\|(?:begin_of|start)_{_THOUGHT}\|>|(?-i:\[THINK\])|◁think▷"
_OPENING += r"|<\|channel\|?>(?:analysis|thought)"
_CLOSING = rf"</(?:\w+:)?{_THOUGHT}>|<\|end(?:_of)?_{_THOUGHT}\|>|\[/THINK\]|◁/think▷"
_CLOSING += r"|<\|channel\|>final<\|message\|>|assistantfinal|<channel\|>"
# A block may lack its opening (the chat template supplied it) or its end (the reply was cut off).
_THINKING = re.compile(
    rf"(?:{_OPENING}).*?(?:{_CLOSING}|\Z)|\A(?:(?!{_OPENING}).)*?(?:{_CLOSING})|<\|(?:return|end)\|>\s*\Z", re.S | re.I
)
_MARKUP = re.compile(r"<(?!s>|del>|strike>)/?\|?\w+\|?>|```\w*\n|\\[a-z]+\{|\\(?=\W|_)|^\s*(?:#+|[>•]|-(?! \d)) ")
_WRAPPING = " \t\r\n*_`\"'“”‘’«»「」()[]{}$"


def parse(reply: str, choices: tuple[str, ...], cues: tuple[str, ...] = (), labels: tuple[str, ...] = ()) -> str | None:
    """The choice that a reply is, without its thinking, its markup and the prompt's own `cues` and `labels`."""
    said, names = without_thinking(reply), _names(choices)
    bare = _MARKUP.sub("", html.unescape(said))
    # The prompt ends "Route:". A model may say that again, or go on to finish the line: "| Reward: 1".
    cue, label = ("|".join(map(re.escape, words)) or "(?!)" for words in (cues, labels))
    bare = re.sub(rf"\A\W*(?:{cue})\W*?[:：]|\|\s*(?:{label}):[^|\n]*\Z", "", bare, flags=re.I)
    for words in (said, bare.strip(), bare.strip(_WRAPPING), bare.lstrip(_WRAPPING).rstrip(_WRAPPING + ".!。")):
        if choice := names.get(words) or names.get(_folded(words)):
            return choice
    return None


def read(status: str, reply: str | None, choices: tuple[str, ...], *cues: tuple[str, ...]) -> tuple[str, str | None]:
    """A language model's (outcome, answer). The outcome is ok, unreadable, refused, cut_off or failed."""
    if status in ("failed", "refused"):
        return status, None
    answer = parse(reply or "", choices, *cues) if choices else _unquoted(without_thinking(reply or ""))
    if status == "cut_off" and not (choices and answer and not _begins_another(answer, choices)):
        return status, None
    return ("ok", answer) if answer else ("unreadable", None)


def draw(probabilities: Mapping[str, float], key: str) -> str:
    """One answer. The same key draws the same number, whatever the condition."""
    return Random(key).choices(list(probabilities), list(probabilities.values()))[0]


def without_thinking(reply: str) -> str:
    return _THINKING.sub(" ", reply).strip()


def _unquoted(reply: str) -> str:
    """Without the quotes and escapes that a prompt would have put on this text. Other quotes are the model's own."""
    try:
        inner: str = json.loads(reply, strict=False) if reply.startswith('"') else reply
    except ValueError:
        return reply
    return reply if quoted(inner, ONE_CLAUSE) == inner else inner


def _begins_another(answer: str, choices: tuple[str, ...]) -> bool:
    return any(choice != answer and _folded(choice).startswith(_folded(answer)) for choice in choices)


def _folded(name: str) -> str:
    """Case doesn't count, nor how words are joined. A Turkish İ folds to an i with a second dot."""
    name = unicodedata.normalize("NFKC", name).casefold().replace("i\u0307", "i").replace("ı", "i")
    return re.sub(r"[\s_]+|(?<=[^\W\d])-(?=\w)", " ", name).strip()


@lru_cache(maxsize=64)
def _names(choices: tuple[str, ...]) -> dict[str, str | None]:
    """By spelling. One that two choices share counts for neither, unless it is exactly how one is listed."""
    names: dict[str, str | None] = {}
    for choice in choices:
        for spelling in {choice, choice.rstrip("?.!"), quoted(choice), quoted(choice).strip('"')} - {""}:
            names[_folded(spelling)] = choice if names.get(_folded(spelling), choice) == choice else None
    return names | {spelling: choice for choice in choices for spelling in (quoted(choice), choice)}
