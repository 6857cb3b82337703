"""This module gives a hosted model the exact readout: a probability for each answer, in place of one sampled reply.

The `top_tokens` module does the arithmetic, and bounds its error. This one fetches the lists of tokens for it, and
decides whether the result is accurate enough to use.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...conversions import format_count
from ...errors import Stopped
from ...io.messages import print_message
from ...schema.calls import Reply, Request
from ...scoring import sample_answer
from .exchange import Exchange, ServiceResponse
from .top_tokens import AnswerSpelling, AnswerWeights, TopTokens, weigh_answers

MAX_TRIES_FOR_LIST = 3  # a server lists nothing when the token that it happens to sample ends the reply
MAX_ERROR = 0.05  # probabilities that could be further off than this aren't used

AskNextToken = Callable[[str, bool], Exchange[ServiceResponse | None]]  # `HostedModel.ask_next_token`, for one request


class ExactReadout:
    """An ExactReadout turns one model's responses into probabilities, and counts those that were approximate."""

    def __init__(self, name: str) -> None:
        self._name = name
        # Until one reply has been read, a failure means that the service is unsuitable, and stops the run. After that,
        # it only makes one call unreadable.
        self.has_worked = False
        self._error_bounds: list[float] = []
        self._unreadable_reasons: list[str] = []

    def read(
        self,
        request: Request,
        response: ServiceResponse,
        spellings: Sequence[AnswerSpelling],
        ask_next_token: AskNextToken,
        max_follow_ups: int,
    ) -> Exchange[Reply]:
        """Return a reply with each answer's probability, starting from the call's first response."""
        follow_ups = _FollowUps(ask_next_token, max_follow_ups)
        top_tokens: TopTokens | None = response.top_tokens
        if not top_tokens and (self.has_worked or not response.reply.output.strip()):
            top_tokens = yield from follow_ups.get_top_tokens("", long_list=False)
        if not top_tokens:
            raise Stopped(
                f"{self._name} gave no log-probabilities, which the exact readout needs. Use --readout sample."
            )

        result = yield from weigh_answers(top_tokens, spellings, follow_ups.get_top_tokens)
        if result.max_error > MAX_ERROR:
            reason = _explain_error(result, top_tokens)
            if not self.has_worked:
                raise Stopped(f"The exact readout doesn't work with {self._name}: {reason}, or use --readout sample.")
            self._unreadable_reasons.append(reason)
            return replace(response.reply, status="unreadable", output="", error=reason, mass=round(result.mass, 6))

        self.has_worked = True
        if result.max_error:
            self._error_bounds.append(result.max_error)
        total = result.total
        probs = {choice: float(f"{result.weights[choice] / total:.7g}") for choice in request.choices}
        mass = round(min(result.mass, 1), 6)
        return replace(response.reply, status="ok", output=sample_answer(probs, request.key), probs=probs, mass=mass)

    def report(self) -> None:
        """Tell the user about the calls since the last report that were approximate or unreadable."""
        if self._error_bounds:
            print_message(
                f"In {format_count(len(self._error_bounds), 'call')}, {self._name} listed too few tokens to give every "
                "answer's probability exactly. Those probabilities are estimates, and none is off by more than "
                f"{max(self._error_bounds):.2g}."
            )
        if self._unreadable_reasons:
            calls = format_count(len(self._unreadable_reasons), "call")
            print_message(f"{calls} had to be saved as unreadable: {self._unreadable_reasons[0]}.")
        self._error_bounds = []
        self._unreadable_reasons = []


class _FollowUps:
    """_FollowUps makes the extra requests of one call, up to the number that the cost estimate allowed for."""

    def __init__(self, ask_next_token: AskNextToken, limit: int) -> None:
        self._ask_next_token = ask_next_token
        self._requests_left = limit

    def get_top_tokens(self, prefill: str, long_list: bool) -> Exchange[TopTokens | None]:
        """Return the most likely tokens after `prefill`, or None if they can't be had."""
        for _ in range(MAX_TRIES_FOR_LIST):
            if self._requests_left <= 0:
                return None
            self._requests_left -= 1
            response = yield from self._ask_next_token(prefill, long_list)
            if response is None:
                return None
            if response.top_tokens:
                return response.top_tokens
            if response.reply.output.strip():  # it wrote a token and still listed none, so trying again won't help
                return None
        # The reply ended at once on every try, so after a prefill its end is taken to be certain.
        return {b"": 1.0} if prefill else None


def _explain_error(result: AnswerWeights, top_tokens: TopTokens) -> str:
    """Say why the probabilities are too uncertain and what to do, as a clause for the caller's sentence."""
    if result.unsplit > result.unlisted:
        return (
            "the first token doesn't tell the answers apart, and the service can't be asked for the next one. Give the "
            "answers names that start differently"
        )
    most_likely = max(top_tokens, key=lambda token: top_tokens[token]).decode(errors="replace")
    return (
        f"some answers are outside the top tokens that the service lists, and the rest have too little probability "
        f"({result.mass:.1%}) for that to be ignored. The model prefers to start its reply with {most_likely!r}. Make "
        "the server list more tokens (for vLLM, --max-logprobs 500), start the reply for the model with the "
        "reply_start setting if the server allows that"
    )
