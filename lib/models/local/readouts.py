"""This module turns a local model's next-token logits into a reply, by sampling or as exact probabilities.

Each `Readout` is a generator that never runs the model. It yields a list of continuations of the prompt, and is sent
a tensor of shape (continuations, vocabulary) with the logits that follow each. In the end it returns the reply. That
lets the engine serve many readouts in one forward pass.
"""

from collections.abc import Callable, Collection, Generator
from math import exp, fsum
from random import Random
from typing import NamedTuple

import torch

from ...schema.calls import Reply, Usage
from ...scoring import sample_answer
from .spellings import SpellingNode, SpellingTree, Tokens

Readout = Generator[list[Tokens], torch.Tensor, Reply]


class _PathLogProb(NamedTuple):
    """A _PathLogProb holds the log-probability that a reply reaches a node of the spelling tree, in two senses."""

    constrained: float  # if at each fork the model may choose only among the tokens that lead to an answer
    unconstrained: float  # if it may choose any token


def exact(spellings: SpellingTree, key: str) -> Readout:
    """Compute each answer's probability under constrained decoding at temperature 1, summed over its spellings.

    The reply's `mass` is the probability that the model would have chosen an allowed token at each fork by itself. Its
    output is one answer, sampled from the probabilities with `key` as the seed.
    """
    # The frontier holds the furthest nodes reached. Each round replaces its forks with the nodes that follow them.
    frontier = {spellings.root: _PathLogProb(0.0, 0.0)}
    forks = [spellings.root]
    while forks:
        logits = yield [fork.tokens for fork in forks]
        for fork, row in zip(forks, logits, strict=True):
            log_probs = row.log_softmax(0)
            reach = frontier.pop(fork)
            if fork is spellings.root and spellings.last_token_replacements:
                # The prompt's last token was taken off, but its text is given, so condition on a token that has it.
                reach = _PathLogProb(0.0, -float(log_probs[spellings.last_token_replacements].logsumexp(0)))
            frontier |= _expand_fork(fork, reach, log_probs, spellings.end_tokens)
        constrained = torch.tensor([reach.constrained for reach in frontier.values()], dtype=torch.float64)
        shares = dict(zip(frontier, constrained.softmax(0).tolist(), strict=True))
        forks = [node for node, share in shares.items() if node.undecided and share >= spellings.min_fork_share]

    probs = dict.fromkeys(spellings.choices, 0.0)
    for node, share in shares.items():
        for answer in node.answers:  # there are several only at a fork that was too unlikely to be worth expanding
            probs[answer] += share / len(node.answers)
    probs = {answer: float(f"{p:.7g}") for answer, p in probs.items()}  # float32 has only seven digits
    mass = fsum(exp(reach.unconstrained) for reach in frontier.values())
    return Reply("ok", sample_answer(probs, key), probs, round(min(mass, 1), 6), usage=Usage(tokens_out=0))


def _expand_fork(
    fork: SpellingNode, reach: _PathLogProb, log_probs: torch.Tensor, end_tokens: set[int]
) -> dict[SpellingNode, _PathLogProb]:
    """Divide the probability of reaching a fork among the forks and complete answers that come next."""
    log_prob_of_ending = log_probs[sorted(end_tokens - fork.children.keys())].logsumexp(0)
    steps = [log_prob_of_ending if token is None else log_probs[token] for token in fork.children]
    unconstrained = torch.stack(steps).double()
    # After a mere space or quote the model could write anything, so what follows is not scaled up to sum to 1.
    constrained = unconstrained if fork.blank else unconstrained.log_softmax(0)
    children = zip(fork.children.values(), constrained.tolist(), unconstrained.tolist(), strict=True)
    return {
        child.skip_forced_tokens(): _PathLogProb(reach.constrained + step, reach.unconstrained + unconstrained_step)
        for child, step, unconstrained_step in children
    }


def sample_allowed_answer(spellings: SpellingTree, key: str, temperature: float) -> Readout:
    """Sample one of the allowed answers. This serves the second ask, after a reply that named no answer."""
    exact_reply = yield from exact(spellings, key)
    probs = exact_reply.probs or {}
    highest = max(probs.values())
    if temperature:
        weights = {answer: (p / highest) ** (1 / temperature) for answer, p in probs.items()}
    else:
        weights = {answer: float(p == highest) for answer, p in probs.items()}
    return Reply("ok", sample_answer(weights, key), usage=Usage(tokens_out=0))


def sample(
    key: str, temperature: float, max_tokens: int, stop_tokens: Collection[int], decode: Callable[[Tokens], str]
) -> Readout:
    """Generate a free reply token by token, with no top-k or top-p cut-off. `key` seeds all its random draws."""
    rng = Random(key)
    tokens: Tokens = ()
    while len(tokens) < max_tokens:
        (logits,) = yield [tokens]
        if temperature:
            cumulative = (logits / temperature).softmax(0).double().cumsum(0)
            token = int(torch.searchsorted(cumulative, rng.random() * cumulative[-1], right=True))
        else:
            token = int(logits.argmax())
        if token in stop_tokens:
            return Reply("ok", decode(tokens), usage=Usage(tokens_out=len(tokens) + 1))
        tokens += (token,)
    return Reply("cut_off", decode(tokens), usage=Usage(tokens_out=max_tokens))
