"""The two ways to get an answer out of next-token logits."""

from collections.abc import Callable, Collection, Generator, Mapping
from random import Random

import torch

from ...calls import Reply, Usage
from ...scoring import draw

Tokens = tuple[int, ...]
# Yields the continuations of the prompt after which it wants logits, and is sent one row of logits for each.
Readout = Generator[list[Tokens], torch.Tensor, Reply]


class Forks:
    """The points at which the allowed answers' tokens part ways. Everywhere else the next token is forced."""

    def __init__(self, answers: Mapping[str, Tokens], stops: Collection[int]) -> None:
        self.answers = answers
        self.stops = sorted(stops)
        branches: dict[Tokens, set[int | None]] = {}  # None ends the reply
        for tokens in answers.values():
            for i, token in enumerate([*tokens, None]):
                branches.setdefault(tokens[:i], set()).add(token)
        # The first token is always read: it shows how much probability fell on allowed answers at all.
        self.branches = {start: list(onward) for start, onward in branches.items() if len(onward) > 1 or not start}
        self.tokens = len({start[: i + 1] for start in self.branches for i in range(len(start))})


def exact(forks: Forks, key: str) -> Readout:
    """Each answer's probability under constrained decoding at temperature 1."""
    logits = yield list(forks.branches)
    free: dict[tuple[Tokens, int | None], float] = {}
    constrained = dict(free)
    for (start, onward), row in zip(forks.branches.items(), logits, strict=True):
        row = row.log_softmax(0)
        allowed = torch.stack([row[forks.stops].logsumexp(0) if t is None else row[t] for t in onward]).double()
        steps = [(start, token) for token in onward]
        free.update(zip(steps, allowed.exp().tolist(), strict=True))
        constrained.update(zip(steps, allowed.softmax(0).tolist(), strict=True))

    def product(chances: dict[tuple[Tokens, int | None], float], tokens: Tokens) -> float:
        total = 1.0
        for i, token in enumerate([*tokens, None]):
            total *= chances.get((tokens[:i], token), 1.0)
        return total

    # Seven digits are all that float32 has.
    probs = {answer: float(f"{product(constrained, tokens):.7g}") for answer, tokens in forks.answers.items()}
    mass = round(min(sum(product(free, tokens) for tokens in forks.answers.values()), 1), 6)
    return Reply("ok", draw(probs, key), probs, mass, usage=Usage(tokens_out=0))


def sample(
    key: str, temperature: float, limit: int, stops: Collection[int], decode: Callable[[Tokens], str]
) -> Readout:
    """Free generation with no top-k or top-p cut. The draws come from the key alone."""
    rng = Random(key)
    tokens: Tokens = ()
    while len(tokens) < limit:
        (logits,) = yield [tokens]
        if temperature:
            cumulative = (logits / temperature).softmax(0).double().cumsum(0)
            token = int(torch.searchsorted(cumulative, rng.random() * cumulative[-1], right=True))
        else:
            token = int(logits.argmax())
        if token in stops:
            return Reply("ok", decode(tokens), usage=Usage(tokens_out=len(tokens) + 1))
        tokens += (token,)
    return Reply("cut_off", decode(tokens), usage=Usage(tokens_out=limit))
