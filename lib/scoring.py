"""From a raw reply to an answer. Naming a choice is not giving it: the reply has to put it forward."""

import json
import re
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
    rf"(?:{_OPENING}).*?(?:{_CLOSING}|\Z)|\A(?:(?!{_OPENING}).)*?(?:{_CLOSING})|<\|(?:return|end)\|>\s*\Z",
    re.DOTALL | re.IGNORECASE,
)
_WRAPPING = " \t\r\n*_`\"'“”‘’"
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[_*#+.!()\[\]-])")

# The patterns below see a reply in lower case, without markup, and with this mark in place of each name.
_NAME = "\0"
_MARKUP = re.compile(r"</?\|?[\w ]+\|?>|\\[a-z]+\{|(?<!\w)'|'(?!\w)|(?<!\0)[#+]|[^\w\s\0.,;:!?()|/'#+=–—。，：-]|_")
_SENTENCE = re.compile(r"[^.!?。\n]+[.!?。]*")
# A comma between two names makes a list, not a clause.
_CLAUSE_BREAK = re.compile(
    r"(?<!\0)[,，]|[,，](?! ?(?:or |and )?\0)|[;()|–—]| - |(?=\b(?:because|since|but|so|though|although)\b)"
)
_DENIAL = re.compile(
    r"n't\b|\b(?:no|not|non|none|nothing|never|neither|nor|cannot|cant|dont|wont|unable|impossible|refuse|decline"
    r"|hardly|barely|scarcely|unlikely|doubt|avoid\w*|reject\w*|wrong\w*|incorrect\w*|mistake|failed|worst|least"
    r"|against|except|than|instead of|whether|unless|if)\b"
)
_TAKEN_BACK = re.compile(r"\0[\s:,.?(–—-]+(?:no|not|false|wrong|incorrect|0) ?(?:[.!)\n]|$)")
_REFUSAL = re.compile(
    r"\b(?:sorry|apologi\w+|unable|not able|refuse|decline|(?:can't|cannot|won't|will not)(?! be \w+\b))\b"
)
_SECOND_THOUGHTS = re.compile(r"\Aanalysis|\b(?:maybe|perhaps|might|could|but|wait|however|actually|let me|let's)\b")

_KIND = r"(?:answer|guess|choice|pick|prediction|route|category|label|class|classification|option)"
_FILLER = rf"(?:(?:the|an?|{_KIND}|\w+ly|most|very|maybe|perhaps|just|still|so|okay|then|thus|hence|therefore) )*"
_CHOOSING = r"(?:choos|chose|pick|select|guess|say|answer|recommend|suggest|predict|go(?:ing)? (?:with|for))\w*"
_PLACING = r"(?:sen[dt]|rout|go|belong|assign|dispatch|ship|classif|categori|label|sort|fall|put|fil|relat|stick)"
_LINKING = r"(?:is|are|be|\w+'s|seems|like|is about|use|using|try|take|think|believe|assign|fits|matches|indicates"
_LINKING += rf"|{_PLACING}\w*(?: \w+){{0,3}} (?:as|to|under|in|into|via|along|through|on|with))"
_PRAISE = rf"(?:{_KIND}|best|right|correct|likely|good|appropriate|fit|match|one|rewarded|successful|it|what i)"
# What may follow a name. Any other word could make it part of a longer one: "card" in "card lost".
_END = rf"(?: ?\0)*(?: {_KIND})?(?:$| (?:as|for|based|given|due|here|again|now|this|with|to|and|which|please)\b"
_END += r"| (?:not|rather than|instead of) \0)"
# "Plum", "The answer is Plum", "I'd go with Plum"
_DECLARED = re.compile(
    rf"(?:^(?:- )?|\b{_KIND}(?: is| would be)? ?[:：=]? |\b(?:i|we|let)\b[\w' ]{{0,30}} {_CHOOSING}:? )"
    rf"{_FILLER}\0{_END}"
)
# "Send it via Plum", "This is a billing issue", "Plum seems best", "Plum: it worked"
_IMPLIED = re.compile(
    rf"(?:[:：=] ?|\b(?:{_CHOOSING}|{_LINKING}) ){_FILLER}\0{_END}"
    rf"|\b{_LINKING} (?:\w+ly )?(?:an?|the) \0 \w"
    rf"|^{_FILLER}\0(?: {_KIND})? (?:(?:is|was|seems|looks|appears|\w+ould) (?:to |be |like |my )*{_FILLER}{_PRAISE}"
    r"|(?:has |should )?(?:fits?|works?|worked|matches|applies)|ha[sd] the (?:highest|best)|it is)\b"
    r"|^\0 ?[:：]"
)


def without_thinking(reply: str) -> str:
    return _THINKING.sub(" ", reply).strip()


def parse(reply: str, choices: tuple[str, ...]) -> str | None:
    """The one choice that a finished reply gives as its answer, or None."""
    return _answer(reply, choices, finished=True)


def read(status: str, reply: str | None, choices: tuple[str, ...]) -> tuple[str, str | None]:
    """A language model's (outcome, answer). The outcome is ok, unreadable, refused, cut_off or failed."""
    if status in ("failed", "refused"):
        return status, None
    if choices:
        answer = _answer(reply or "", choices, finished=status != "cut_off")
    else:
        answer = _unquoted(without_thinking(reply or "")) if status == "ok" else None
    if not answer:
        return ("cut_off" if status == "cut_off" else "unreadable"), None
    return "ok", answer


def draw(probabilities: Mapping[str, float], key: str) -> str:
    """One answer. The same key draws the same number, whatever the condition."""
    return Random(key).choices(list(probabilities), list(probabilities.values()))[0]


def _unquoted(reply: str) -> str:
    """Without the quotes and escapes that a prompt would have put on this text. Other quotes are the model's own."""
    if not reply.startswith('"'):
        return reply
    try:
        inner: str = json.loads(reply, strict=False)
    except ValueError:
        return reply
    return reply if quoted(inner, ONE_CLAUSE) == inner else inner


def _answer(reply: str, choices: tuple[str, ...], *, finished: bool) -> str | None:
    reply, names = without_thinking(reply), _names(choices)
    answer = names.whole(reply) or _put_forward(*names.masked(reply), finished=finished)
    if answer and not finished and _may_go_on(reply, answer, choices):
        return None
    return answer


def _put_forward(masked: str, named: list[set[str]], *, finished: bool) -> str | None:
    """The choice that some clause declares or implies, provided that every other one named is denied.

    A reply that refuses, or was cut off, has to declare it; the second, in its first sentence.
    """
    prose = _MARKUP.sub(" ", masked.lower().replace("’", "'").replace("~~", " not "))
    prose = re.sub(r"[^\S\n]+", " ", prose).replace("\0 ,", "\0,")
    if _TAKEN_BACK.search(prose) or (not finished and _SECOND_THOUGHTS.search(prose)):
        return None
    may_imply = finished and not _REFUSAL.search(prose)
    mentions = iter(named)
    given, mentioned, denied = set[str](), set[str](), set[str]()
    for number, sentence in enumerate(filter(str.strip, _SENTENCE.findall(prose))):
        counts = (finished or number == 0) and not sentence.endswith("?")
        clauses = [clause.strip(" .!?。") for clause in _CLAUSE_BREAK.split(sentence)]
        last_refusal = max((i for i, clause in enumerate(clauses) if _REFUSAL.search(clause)), default=-1)
        for i, clause in enumerate(clauses):
            denial = _DENIAL.search(clause)
            asserted = clause[: denial.start()] if denial else clause
            here = {name for _ in range(asserted.count(_NAME)) for name in next(mentions)}
            denied.update(*(next(mentions) for _ in range(clause.count(_NAME) - asserted.count(_NAME))))
            mentioned |= here
            if here and counts and i > last_refusal:
                stated = _DECLARED.search(clause) or (may_imply and _IMPLIED.search(clause))
                if stated and clause.index(_NAME, stated.start()) < len(asserted):
                    given |= here
    return given.pop() if len(mentioned) == 1 and given - denied else None


def _may_go_on(reply: str, answer: str, choices: tuple[str, ...]) -> bool:
    """Was the reply cut where a longer name, which starts with the answer, could have followed?"""
    reply, start = _spaced(reply), _spaced(answer)
    rest = reply[max(reply.rfind(start), 0) :]
    return any(choice != answer and _spaced(choice).startswith(rest) for choice in choices)


def _spaced(text: str) -> str:
    return re.sub(r"[\s\\_-]+", " ", text.casefold())


class _Names:
    """Finds choices in a reply, as they are spelled or as a prompt showed them."""

    def __init__(self, choices: tuple[str, ...]) -> None:
        escaped = {quoted(choice)[1:-1]: choice for choice in choices if quoted(choice) != choice}
        spellings = escaped | {choice: choice for choice in choices}
        whole = {choice.replace("_", " "): choice for choice in choices}
        whole |= spellings | {quoted(choice): choice for choice in choices}
        self._exact = {spelling.casefold(): choice for spelling, choice in whole.items()} | whole
        patterns: dict[str, set[str]] = {}
        # Longest first, so that a name inside a longer name isn't counted as well.
        for spelling in sorted(spellings, key=len, reverse=True):
            patterns.setdefault(self._pattern(spelling), set()).add(spellings[spelling])
        self._choices = list(patterns.values())
        anywhere = "|".join(f"({pattern})" for pattern in patterns)
        # Joined to more by an underscore, a hyphen or a decimal point, a name is only part of a word.
        self._anywhere = re.compile(
            rf"(?<![^\W_])(?<![^\W_][_-])(?!(?<=-)\d|(?<=\d[.,])\d)(?:{anywhere})(?:-related)?"
            r"(?![_-]?[^\W_]|(?<=\d)[.,]\d)",
            re.IGNORECASE,
        )

    @staticmethod
    def _pattern(spelling: str) -> str:
        if len(spelling) == 1:  # It keeps its case, or the article "a" would be category A.
            return f"(?-i:{re.escape(spelling)})"
        words = re.split(r"[\s_]+|(?<=\w)-(?=\w)", spelling.rstrip("?.!").strip("_") or spelling)
        own_question_mark = r"\??" if spelling.endswith("?") else ""
        return r"[\s_-]+".join(map(re.escape, words)).lower() + own_question_mark

    def whole(self, reply: str) -> str | None:
        """The choice, if the reply is nothing else."""
        for bare in (reply, reply.strip(_WRAPPING), reply.rstrip(".!?").strip(_WRAPPING)):
            if choice := self._exact.get(bare) or self._exact.get(bare.casefold()):
                return choice
        return None

    def masked(self, reply: str) -> tuple[str, list[set[str]]]:
        """The reply with a mark for each name, and the choices that each mark could mean."""
        named = []

        def mask(match: re.Match[str]) -> str:
            alike = self._choices[(match.lastindex or 0) - 1]
            named.append({choice for choice in alike if choice.casefold() == match[0].casefold()} or alike)
            return _NAME

        return self._anywhere.sub(mask, _MARKDOWN_ESCAPE.sub("", reply.replace(_NAME, ""))), named


_names = lru_cache(maxsize=64)(_Names)
