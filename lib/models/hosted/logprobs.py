"""The exact readout, from the likeliest next tokens that a service lists.

As in the local engine, only the first token is read, and those at which answers part ways. But a list is short, and not
every service can be asked what follows a token, so some probability may be unaccounted for. That is bounded here.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from ..answer_forms import other_forms
from .wire import Exchange

NEGLIGIBLE = 0.001  # of the probability on all answers: not worth another request
MOST_DOUBT = 0.05  # of the same: a reading that could be further off isn't used
_END = re.compile(rb"|<[^<>]*>|\.|\n")  # what may follow a whole answer; servers spell the last token in two ways

Likeliest = Mapping[bytes, float]
# The likeliest tokens after a begun reply, or None if the service can't go on from it. The flag asks for a longer list.
After = Callable[[str, bool], Exchange[Likeliest | None]]


class Spelling(NamedTuple):
    answer: str
    text: bytes
    tokenized: Sequence[int] = ()  # where its tokens end, if the service has told

    def next_tokens(self, begun: bytes) -> list[bytes]:
        if self.tokenized:
            return [self.text[len(begun) : end] for end in self.tokenized if end > len(begun)][:1]
        # Any start of the rest may be a token, but no tokenizer parts a space from the letter after it.
        rest = self.text[len(begun) :]
        shortest = 2 if rest[:1] == b" " and rest[1:2].isalpha() else 1
        return [rest[:length] for length in range(shortest, len(rest) + 1)]


@dataclass
class Reading:
    weights: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    mass: float = 0.0  # the probability that was seen to fall on answers
    unlisted: float = 0.0  # the most weight that answers outside the lists could have
    unsplit: float = 0.0  # weight on tokens that begin several answers, and couldn't be followed

    @property
    def total(self) -> float:
        return sum(self.weights.values())

    @property
    def doubt(self) -> float:
        """The most by which an answer's share could be off."""
        return min((self.unlisted + self.unsplit) / self.total, 1.0) if self.mass else 1.0

    def add(self, branch: "Reading", chance: float, scale: float) -> None:
        for answer, weight in branch.weights.items():
            self.weights[answer] += scale * weight
        self.mass += chance * branch.mass
        self.unlisted += scale * branch.unlisted
        self.unsplit += scale * branch.unsplit


def spellings_of(choices: Sequence[str]) -> list[Spelling]:
    """Each answer as it is listed and in every other form that no other shares, with and without a space before it."""
    others = [(form, choice) for choice in choices for form in other_forms(choice)]
    users = Counter(form for form, _ in others)
    forms = {form: choice for form, choice in others if users[form] == 1} | {choice: choice for choice in choices}
    return [Spelling(choice, (space + form).encode()) for form, choice in forms.items() for space in ("", " ")]


def as_lines(spellings: Sequence[Spelling]) -> bytes:
    return b"".join(b"\n" + spelling.text for spelling in spellings)


def tokenized(spellings: Sequence[Spelling], pieces: Sequence[bytes]) -> list[Spelling]:
    """Held to the tokens in which the model's own tokenizer wrote `as_lines(spellings)`."""
    lines, joined = as_lines(spellings), b"".join(pieces)
    if not joined.endswith(lines):
        return list(spellings)
    boundaries, start, held = set(accumulate(map(len, pieces))), len(joined) - len(lines), []
    for spelling in spellings:
        start, size = start + 1, len(spelling.text)
        held.append(
            spelling._replace(tokenized=[n for n in range(1, size + 1) if n == size or start + n in boundaries])
        )
        start += size
    return held


def read(
    likeliest: Likeliest, spellings: Sequence[Spelling], after: After, begun: bytes = b"", reach: float = 1.0
) -> Exchange[Reading]:
    """`reach` is the share of the probability on all answers that comes this way."""
    branches = _branches(likeliest, spellings, begun)
    listed = sum(likeliest[token] for token in branches if _commits(begun + token))
    if reach * _most_unlisted(likeliest, len(spellings)) > NEGLIGIBLE * listed:
        likeliest = (yield from after(begun.decode(), True)) or likeliest
        branches = _branches(likeliest, spellings, begun)
    reading = Reading()
    finished = next((spelling.answer for spelling in spellings if spelling.text == begun), None)
    if finished and (ends := [p for token, p in likeliest.items() if _END.fullmatch(token) and token not in branches]):
        reading.weights[finished] = reading.mass = sum(ends)
    on_answers = reading.mass + sum(likeliest[token] for token in branches if _commits(begun + token))
    for token, onward in branches.items():
        chance, answers = likeliest[token], {spelling.answer for spelling in onward}
        if len(answers) == 1 and _commits(begun + token):
            reading.weights[answers.pop()] += chance
            reading.mass += chance
            continue
        following, share = None, reach * chance / max(on_answers, chance, 1e-30)
        if share > NEGLIGIBLE and _is_text(begun + token):
            following = yield from after((begun + token).decode(), False)
        if following:
            branch = yield from read(following, onward, after, begun + token, share)
            # A bare space or quote commits to no answer, so what follows it keeps its own probability.
            reading.add(branch, chance, chance / branch.total if _commits(begun + token) else chance)
            continue
        reading.unsplit += chance
        for answer in answers:
            reading.weights[answer] += chance / len(answers)
    if missing := {spelling.answer for spelling in spellings} - reading.weights.keys():
        most = _most_unlisted(likeliest, len(missing))
        reading.unlisted += most
        reading.weights.update(dict.fromkeys(missing, most / len(missing) / 2))
    return reading


def _branches(likeliest: Likeliest, spellings: Sequence[Spelling], begun: bytes) -> dict[bytes, list[Spelling]]:
    """The listed tokens that lead on to an answer."""
    branches: defaultdict[bytes, list[Spelling]] = defaultdict(list)
    for spelling in spellings:
        for token in spelling.next_tokens(begun):
            if token in likeliest:
                branches[token].append(spelling)
    return branches


def _most_unlisted(likeliest: Likeliest, tokens: int) -> float:
    """The most probability that so many tokens outside the list could have. Never 0, which only rounding gives."""
    # The second smallest, since vLLM lists the token that it drew, however rare, in place of the last.
    return max(min(tokens * sorted(likeliest.values())[:2][-1], 1 - sum(likeliest.values())), 1e-9)


def _is_text(start: bytes) -> bool:
    """A token may end in the middle of a character."""
    return start.decode(errors="ignore").encode() == start


def _commits(token: bytes) -> bool:
    return bool(token.strip(b' "'))
