"""Turns a service's log-probabilities into a reply, or says why they won't do."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...common.calls import Reply, Request
from ...common.notices import say
from ...errors import Stopped
from ...plain import counted
from ...scoring import draw
from .logprobs import MOST_DOUBT, Likeliest, Reading, Spelling, read
from .wire import Exchange, Heard

TOP = 20  # the longest list that every service gives
DRAWS = 3  # a server lists nothing if the token that it happens to draw ends the reply

GoOn = Callable[[str, bool], Exchange[Heard | None]]  # as Hosted.go_on, for one request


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
