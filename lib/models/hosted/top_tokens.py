"""This module estimates each answer's probability from the most likely next tokens that a service lists.

Take the answers "card_lost", "card_late" and "cash". If the list gives the token "cash" a probability of 0.3, that all
counts for "cash". The token "card" could become two answers, so the service is asked which tokens follow "card", and
the probability of "card" is divided accordingly.

Two things can make this inexact. An answer may be missing from the list, and a service may be unable to say what
follows a token. `AnswerWeights` keeps track of the most probability that each could affect, which bounds the error.

Text is handled as bytes here, because a token can end in the middle of a character.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from ..answer_forms import answers_by_spelling
from .exchange import Exchange

USUAL_LIST_LENGTH = 20  # the longest list of top tokens that every service gives
NEGLIGIBLE_SHARE = 0.001  # this share of the probability on all answers isn't worth another request
# These tokens can follow a complete answer. Servers write the end of a reply as "" or as a name such as "<|im_end|>".
_END_OF_ANSWER = re.compile(rb"|<[^<>]*>|\.|\n")

TopTokens = Mapping[bytes, float]  # the most likely next tokens, with their probabilities
# Takes the start of a reply, and whether a longer list than usual is wanted. Returns None if the service can't say.
GetTopTokens = Callable[[str, bool], Exchange[TopTokens | None]]


class AnswerSpelling(NamedTuple):
    """An AnswerSpelling is one way to write an answer, such as b" Cash" for "cash"."""

    answer: str
    text: bytes
    token_ends: Sequence[int] = ()  # the offsets in `text` at which its tokens end, if the tokenizer is known

    def next_tokens(self, written: bytes) -> list[bytes]:
        """Return the tokens that could come next in this spelling, when its start is already `written`."""
        if self.token_ends:
            later_ends = [end for end in self.token_ends if end > len(written)]
            return [self.text[len(written) : later_ends[0]]] if later_ends else []
        # Any start of the rest could be a token, except that no tokenizer splits a space from a letter after it.
        rest = self.text[len(written) :]
        shortest = 2 if rest[:1] == b" " and rest[1:2].isalpha() else 1
        return [rest[:length] for length in range(shortest, len(rest) + 1)]


@dataclass
class AnswerWeights:
    """AnswerWeights holds an estimate for each answer. An answer's probability is its weight over the total."""

    weights: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    mass: float = 0.0  # the model's probability that was seen to fall on any answer
    unlisted: float = 0.0  # the most weight that answers missing from the lists could have
    unsplit: float = 0.0  # the weight of tokens that start several answers and couldn't be followed

    @property
    def total(self) -> float:
        """Return the sum of the weights."""
        return sum(self.weights.values())

    @property
    def max_error(self) -> float:
        """Return the most by which any answer's probability could be wrong."""
        if not self.mass:
            return 1.0
        return min((self.unlisted + self.unsplit) / self.total, 1.0)

    def add_certain(self, answer: str, probability: float) -> None:
        """Count a token that can only become this answer."""
        self.weights[answer] += probability
        self.mass += probability

    def add_unsplit(self, answers: set[str], probability: float) -> None:
        """Divide a token that couldn't be followed evenly among the answers that it could become."""
        self.unsplit += probability
        for answer in answers:
            self.weights[answer] += probability / len(answers)

    def add_unlisted(self, answers: set[str], upper_bound: float) -> None:
        """Give the answers that weren't listed half of the most probability that they could have between them."""
        self.unlisted += upper_bound
        self.weights.update(dict.fromkeys(answers, upper_bound / len(answers) / 2))

    def add_continuation(self, after: "AnswerWeights", probability: float, scale: float) -> None:
        """Count a token with this probability, using the weights that were found `after` it, multiplied by `scale`."""
        for answer, weight in after.weights.items():
            self.weights[answer] += scale * weight
        self.mass += probability * after.mass
        self.unlisted += scale * after.unlisted
        self.unsplit += scale * after.unsplit


def parse_top_tokens(logprobs: Sequence[dict[str, Any]] | None) -> dict[bytes, float] | None:
    """Return the candidates for a reply's first token, from the log-probabilities in either of OpenAI's APIs."""
    if not logprobs:
        return None
    top_tokens: dict[bytes, float] = {}
    for candidate in logprobs[0].get("top_logprobs") or ():
        token = bytes(candidate["bytes"]) if candidate.get("bytes") else candidate["token"].encode(errors="replace")
        # JSON has no minus infinity, so llama.cpp writes null.
        logprob = -math.inf if candidate["logprob"] is None else float(candidate["logprob"])
        if not logprob < 0.001:  # this allows for rounding, and rejects NaN
            raise ValueError("not a log-probability")
        top_tokens[token] = top_tokens.get(token, 0.0) + math.exp(logprob)
    return top_tokens or None


def spell_answers(choices: Sequence[str]) -> list[AnswerSpelling]:
    """Return every spelling of these answers, with and without a leading space."""
    by_text = answers_by_spelling(choices, lambda text: (text.encode(), f" {text}".encode()))
    return [AnswerSpelling(answer, text) for text, answers in by_text.items() for answer in sorted(answers)]


def join_spellings(spellings: Sequence[AnswerSpelling]) -> bytes:
    """Put each spelling on a new line, so that a server can tokenize them all in one request."""
    return b"".join(b"\n" + spelling.text for spelling in spellings)


def with_token_boundaries(spellings: Sequence[AnswerSpelling], tokens: Sequence[bytes]) -> list[AnswerSpelling]:
    """Fill in each spelling's `token_ends`, from the tokens into which the server split `join_spellings(spellings)`."""
    sent = join_spellings(spellings)
    received = b"".join(tokens)
    if not received.endswith(sent):
        return list(spellings)
    boundaries = set(accumulate(len(token) for token in tokens))
    offset = len(received) - len(sent)  # a tokenizer may add something at the start
    result = []
    for spelling in spellings:
        offset += 1  # for the newline
        length = len(spelling.text)
        ends = [end for end in range(1, length + 1) if end == length or offset + end in boundaries]
        result.append(spelling._replace(token_ends=ends))
        offset += length
    return result


def weigh_answers(
    top_tokens: TopTokens,
    spellings: Sequence[AnswerSpelling],
    get_top_tokens: GetTopTokens,
    written: bytes = b"",
    share: float = 1.0,
) -> Exchange[AnswerWeights]:
    """Weigh the answers that a reply could still become, given the top tokens that follow `written`.

    This calls itself for each token that needs following. All the `spellings` start with `written`, and `share` is the
    part of the probability on all answers that passes through `written`.
    """
    branches = _spellings_by_next_token(top_tokens, spellings, written)
    upper_bound = _max_unlisted_probability(top_tokens, len(spellings))
    if share * upper_bound > NEGLIGIBLE_SHARE * _probability_on_answers(top_tokens, branches, written):
        longer_list = yield from get_top_tokens(written.decode(), True)
        if longer_list:
            top_tokens = longer_list
            branches = _spellings_by_next_token(top_tokens, spellings, written)

    result = _weigh_complete_answer(top_tokens, spellings, branches, written)
    on_answers = result.mass + _probability_on_answers(top_tokens, branches, written)
    for token, continuing in branches.items():
        probability = top_tokens[token]
        extended = written + token
        answers = {spelling.answer for spelling in continuing}
        if len(answers) == 1 and _starts_an_answer(extended):
            result.add_certain(answers.pop(), probability)
            continue

        token_share = share * probability / max(on_answers, probability, 1e-30)
        next_top_tokens = None
        if token_share > NEGLIGIBLE_SHARE and _is_whole_characters(extended):
            next_top_tokens = yield from get_top_tokens(extended.decode(), False)
        if not next_top_tokens:
            result.add_unsplit(answers, probability)
            continue

        after = yield from weigh_answers(next_top_tokens, continuing, get_top_tokens, extended, token_share)
        # Once an answer has started, all of the token's probability goes to answers. After a mere space or quote, the
        # model could write anything, so each answer gets only the probability that the model gives it.
        scale = probability / after.total if _starts_an_answer(extended) else probability
        result.add_continuation(after, probability, scale)

    unlisted = {spelling.answer for spelling in spellings} - result.weights.keys()
    if unlisted:
        result.add_unlisted(unlisted, _max_unlisted_probability(top_tokens, len(unlisted)))
    return result


_Branches = dict[bytes, list[AnswerSpelling]]


def _spellings_by_next_token(top_tokens: TopTokens, spellings: Sequence[AnswerSpelling], written: bytes) -> _Branches:
    """Map each listed token that continues a spelling to the spellings that it continues."""
    branches: _Branches = defaultdict(list)
    for spelling in spellings:
        for token in spelling.next_tokens(written):
            if token in top_tokens:
                branches[token].append(spelling)
    return branches


def _probability_on_answers(top_tokens: TopTokens, branches: _Branches, written: bytes) -> float:
    """Return the total probability of the listed tokens that start or continue an answer."""
    return sum(top_tokens[token] for token in branches if _starts_an_answer(written + token))


def _weigh_complete_answer(
    top_tokens: TopTokens, spellings: Sequence[AnswerSpelling], branches: _Branches, written: bytes
) -> AnswerWeights:
    """If `written` is already a whole answer, as "card" is beside "card_lost", count the tokens that would end it."""
    result = AnswerWeights()
    answer = next((spelling.answer for spelling in spellings if spelling.text == written), None)
    if answer:
        endings = [token for token in top_tokens if _END_OF_ANSWER.fullmatch(token) and token not in branches]
        if endings:
            result.add_certain(answer, sum(top_tokens[token] for token in endings))
    return result


def _max_unlisted_probability(top_tokens: TopTokens, count: int) -> float:
    """Return the most probability that `count` tokens outside the list could have between them."""
    # No unlisted token is more likely than the last listed one. But vLLM puts the token that it sampled in the last
    # place, however rare that is, so the second smallest probability is the safe bound.
    bound_for_one = max(sorted(top_tokens.values())[:2])
    left_over = 1 - sum(top_tokens.values())
    return max(min(count * bound_for_one, left_over), 1e-9)  # a bound of 0 could only come from rounding


def _is_whole_characters(text: bytes) -> bool:
    """Return whether these bytes are valid UTF-8, and so can be sent as a prefill."""
    return text.decode(errors="ignore").encode() == text


def _starts_an_answer(text: bytes) -> bool:
    """Return whether the start of a reply holds more than spaces and quotes."""
    return bool(text.strip(b' "'))
