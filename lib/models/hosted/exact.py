"""The exact readout, from the likeliest next tokens that a service lists.

As in the local engine, only the first token is read, and those at which answers part ways. But a list is short, and not
every service can be asked what follows a token, so some probability may be unaccounted for. That is bounded here.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

from ...errors import Stopped
from ...io.messages import say
from ...plain import counted
from ...schema.calls import Reply, Request
from ...scoring import draw
from ..answer_forms import spelled
from .wire import Exchange, Heard

TOP = 20  # the longest list that every service gives
DRAWS = 3  # a server lists nothing if the token that it happens to draw ends the reply
NEGLIGIBLE = 0.001  # of the probability on all answers: not worth another request
MOST_DOUBT = 0.05  # of the same: a reading that could be further off isn't used
_END = re.compile(rb"|<[^<>]*>|\.|\n")  # what may follow a whole answer; servers spell the last token in two ways

Likeliest = Mapping[bytes, float]
# The likeliest tokens after a begun reply, or None if the service can't go on from it. The flag asks for a longer list.
After = Callable[[str, bool], Exchange[Likeliest | None]]
GoOn = Callable[[str, bool], Exchange[Heard | None]]  # as Hosted.go_on, for one request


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


class ExactReadout:
    def __init__(self, name: str) -> None:
        self.name = name
        self.works = False  # a reply has been read, so one that can't be is the exception
        self._bounded: list[float] = []
        self._unread: list[str] = []

    def reply(
        self, request: Request, first: Heard, spellings: Sequence[Spelling], go_on: GoOn, most: int
    ) -> Exchange[Reply]:
        """It makes at most `most` further requests, which is what a quote counts on."""
        allowed = iter(range(most))

        def after(begun: str, wide: bool) -> Exchange[Likeliest | None]:
            for _ in range(DRAWS):
                heard = None if next(allowed, None) is None else (yield from go_on(begun, wide))
                if heard is None or heard.likeliest:
                    return heard.likeliest if heard else None
                if heard.reply.output.strip():
                    return None
            return {b"": 1.0} if begun else None

        likeliest: Likeliest | None = first.likeliest
        if not likeliest and (self.works or not first.reply.output.strip()):
            likeliest = yield from after("", False)
        if not likeliest:
            raise Stopped(
                f"{self.name} gave no log-probabilities, which the exact readout needs. Use --readout sample."
            )
        reading = yield from read(likeliest, spellings, after)
        if reading.doubt > MOST_DOUBT:
            cause = _cause(reading, likeliest)
            if not self.works:
                raise Stopped(f"The exact readout can't be had from {self.name}: {cause}, or use --readout sample.")
            self._unread.append(cause)
            return replace(first.reply, status="unreadable", output="", error=cause, mass=round(reading.mass, 6))
        self.works = True
        if reading.doubt:
            self._bounded.append(reading.doubt)
        total = reading.total
        probs = {choice: float(f"{reading.weights[choice] / total:.7g}") for choice in request.choices}
        mass = round(min(reading.mass, 1), 6)
        return replace(first.reply, status="ok", output=draw(probs, request.key), probs=probs, mass=mass)

    def report(self) -> None:
        if self._bounded:
            say(
                f"In {counted(len(self._bounded), 'call')}, the top tokens that {self.name} listed didn't settle every "
                f"answer's probability, so it was bounded: none is off by more than {max(self._bounded):.2g}."
            )
        if self._unread:
            say(f"{counted(len(self._unread), 'call')} had to be saved as unreadable: {self._unread[0]}.")
        self._bounded, self._unread = [], []


def spellings_of(choices: Sequence[str]) -> list[Spelling]:
    texts = spelled(choices, lambda form: (form.encode(), f" {form}".encode()))
    return [Spelling(answer, text) for text, answers in texts.items() for answer in sorted(answers)]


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


def _cause(reading: Reading, likeliest: Likeliest) -> str:
    if reading.unsplit > reading.unlisted:
        return (
            "the first token doesn't tell the answers apart, and it can't be asked for the next. Give the answers "
            "names that start differently"
        )
    favourite = max(likeliest, key=likeliest.__getitem__).decode(errors="replace")
    return (
        f"answers fall outside the top tokens that it lists, and too little ({reading.mass:.1%}) is on the others to "
        f"bound them. It would rather start with {favourite!r}. Have the server list more (for vLLM, "
        "--max-logprobs 500), begin its reply (reply_start) if the server allows that"
    )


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
