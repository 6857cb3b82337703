"""This module works out the most that an HTTP request could cost, and afterwards what it did cost."""

from typing import Any

from ...schema.calls import Usage
from ..cost import Price
from .exchange import HttpRequest, TokenCounts
from .settings import THINKING_TOKENS, max_billable_tokens, number_or_zero

# Each count has two names: the one in Chat Completions, and the one in Anthropic's Messages API. OpenAI's Responses
# API uses some of each.
_INPUT = ("prompt_tokens", "input_tokens")
_OUTPUT = ("completion_tokens", "output_tokens")
_CACHE_READ = ("cached_tokens", "cache_read_input_tokens")
_CACHE_WRITE = ("cache_write_tokens", "cache_creation_input_tokens")
_SAFETY_FACTOR = 1.2  # on the highest number of tokens per byte that a service has billed


class Billing:
    """Billing prices the requests of one model.

    The spending cap relies on `worst_case_usd` being an upper bound. Some services bill more than they were sent, or
    more than the token limit allows, so the bound is raised whenever a response shows that.
    """

    def __init__(self, price: Price | None) -> None:
        self._price = price
        self._tokens_per_byte = 1.0  # no tokenizer exceeds this, unless the service adds text of its own
        self._tokens_past_limit = 0  # some servers don't apply the token limit to thinking

    def worst_case_usd(self, request: HttpRequest) -> float:
        """Return the cost if the prompt misses the cache and is written to it, and the reply uses its whole limit."""
        if not self._price:
            return 0.0
        output_tokens = max_billable_tokens(request.settings) + self._tokens_past_limit
        return self._price.worst_case_usd(request.prompt_bytes * self._tokens_per_byte, output_tokens)

    def observe_output(self, tokens: int, limit: float) -> None:
        """Raise the worst case for later requests if this reply went past its token limit."""
        if tokens <= limit + 1:  # some services count the token that ends a reply
            return
        self._tokens_past_limit = max(self._tokens_past_limit, 2 * tokens)
        if tokens > 2 * limit:  # that much more is thinking, whose length varies widely
            self._tokens_past_limit = max(self._tokens_past_limit, THINKING_TOKENS)

    def bill(self, request: HttpRequest, tokens: TokenCounts | None, usage: object) -> Usage:
        """Return the tokens and cost to record for a response, whose JSON "usage" field is `usage`.

        A count that the service didn't report is taken at its worst case. Some services also state a cost in dollars,
        which is used if it is higher than ours.
        """
        stated_usd = 0.0
        if self._price and isinstance(usage, dict):
            stated_usd = number_or_zero(usage.get("cost"))
        if not tokens:
            return Usage(usd=max(self.worst_case_usd(request), stated_usd))

        limit = max_billable_tokens(request.settings)
        self._tokens_per_byte = max(self._tokens_per_byte, _SAFETY_FACTOR * tokens.prompt / request.prompt_bytes)
        self.observe_output(tokens.output, limit)
        usd = 0.0
        if self._price:
            usd = self._price.usd(tokens.uncached, tokens.output or limit, tokens.cache_read, tokens.cache_write)
        return Usage(tokens.prompt, tokens.output, max(usd, stated_usd))


def parse_token_counts(usage: object, input_includes_cached: bool = True) -> TokenCounts | None:
    """Read the "usage" field of a response in any of the APIs. Return None if it is missing or can't be true.

    OpenAI includes cached tokens in its input count, and reasoning tokens in its output count. Other services report
    them separately.
    """
    if not isinstance(usage, dict):
        return None
    fields = dict(usage)
    for name in (*_INPUT, *_OUTPUT):
        fields |= usage.get(f"{name}_details") or {}
    reported = [_count(fields, names) for names in (_INPUT, _OUTPUT, _CACHE_READ, _CACHE_WRITE)]
    tokens = TokenCounts(*(int(number_or_zero(count)) for count in reported))
    all_are_counts = list(tokens) == reported
    if not all_are_counts or tokens.prompt == 0:
        return None

    cached = tokens.cache_read + tokens.cache_write
    if input_includes_cached and cached <= tokens.uncached:
        tokens = tokens._replace(uncached=tokens.uncached - cached)

    total = number_or_zero(usage.get("total_tokens"))
    reasoning = number_or_zero(fields.get("reasoning_tokens"))
    output: float = tokens.output
    if reasoning > tokens.output or not total:  # only a total could show that the output count includes the reasoning
        output += reasoning
    return tokens._replace(output=int(max(output, total - tokens.prompt)))


def _count(fields: dict[str, Any], names: tuple[str, ...]) -> Any:
    """Return the value under the first of these names that has one, or 0."""
    for name in names:
        if fields.get(name):
            return fields[name]
    return 0
