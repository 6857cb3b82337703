"""The two ways to get an answer out of next-token logits."""

from collections.abc import Callable, Collection, Generator
from math import exp, fsum
from random import Random
from typing import NamedTuple

import torch

from ...schema.calls import Reply, Usage
from ...scoring import draw
from .spellings import Branch, Spellings, Tokens

# Yields the continuations of the prompt after which it wants logits, and is sent one row of logits for each.
Readout = Generator[list[Tokens], torch.Tensor, Reply]


class Reached(NamedTuple):
    """The logarithms of the chance that a reply comes to a branch."""

    held: float  # when it is held to the allowed answers
    free: float  # when it isn't


def exact(spellings: Spellings, key: str) -> Readout:
    """Each answer's probability under constrained decoding at temperature 1, summed over its spellings."""
    reached = {spellings.root: Reached(0.0, 0.0)}
    forks = [spellings.root]
    while forks:
        logits = yield [fork.tokens for fork in forks]
        for fork, row in zip(forks, logits, strict=True):
            if fork is spellings.root and spellings.replacing:  # the mark is given, in whichever token it comes
                reached[fork] = Reached(0.0, -float(row.log_softmax(0)[spellings.replacing].logsumexp(0)))
            reached |= _onward(fork, reached.pop(fork), row, spellings.ends)
        held = torch.tensor([chance.held for chance in reached.values()], dtype=torch.float64)
        shares = dict(zip(reached, held.softmax(0).tolist(), strict=True))
        forks = [branch for branch, share in shares.items() if branch.undecided and share >= spellings.rare]
    probs = dict.fromkeys(spellings.choices, 0.0)
    for branch, share in shares.items():
        for answer in branch.answers:  # several only at a fork that was too rare to read
            probs[answer] += share / len(branch.answers)
    probs = {answer: float(f"{p:.7g}") for answer, p in probs.items()}  # seven digits are all that float32 has
    mass = round(min(fsum(exp(chance.free) for chance in reached.values()), 1), 6)
    return Reply("ok", draw(probs, key), probs, mass, usage=Usage(tokens_out=0))


def _onward(fork: Branch, chance: Reached, logits: torch.Tensor, ends: set[int]) -> dict[Branch, Reached]:
    """Divides a fork's chance among the forks or answers that come next."""
    row = logits.log_softmax(0)
    ending = row[sorted(ends - fork.onward.keys())].logsumexp(0)
    free = torch.stack([ending if token is None else row[token] for token in fork.onward]).double()
    # A space or a quote commits to no answer, so what follows it counts only as far as the model would write it.
    held = free if fork.blank else free.log_softmax(0)
    return {
        branch.next_fork(): Reached(chance.held + held_step, chance.free + free_step)
        for branch, held_step, free_step in zip(fork.onward.values(), held.tolist(), free.tolist(), strict=True)
    }


def name_alone(spellings: Spellings, key: str, temperature: float) -> Readout:
    """A sampled reply that is held to the allowed answers."""
    probs = (yield from exact(spellings, key)).probs or {}
    best = max(probs.values())
    odds = {name: (p / best) ** (1 / temperature) if temperature else float(p == best) for name, p in probs.items()}
    return Reply("ok", draw(odds, key), usage=Usage(tokens_out=0))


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
