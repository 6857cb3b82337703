"""What a request may cost at worst, and what is booked for it."""

from dataclasses import replace

from ...common.calls import Usage
from ..cost import Price
from .settings import THINKING_TOKENS, most_tokens
from .wire import Heard, Post


class Meter:
    """It learns from a service that bills more than it was sent, or than the limit allows."""

    def __init__(self, price: Price | None) -> None:
        self.price = price
        self._tokens_a_byte = 1.0  # no tokenizer exceeds this, unless the service adds text of its own
        self._overrun = 0  # tokens past the limit: some servers don't hold thinking to it

    def worst(self, post: Post) -> float:
        """As if the cache were missed and written, which can always happen."""
        if not (self.price and post.size):
            return 0.0
        return self.price.at_most(post.size * self._tokens_a_byte, most_tokens(post.settings) + self._overrun)

    def note_output(self, tokens: int, limit: float) -> None:
        if tokens > limit + 1:  # some count the token that ends a reply
            self._overrun = max(self._overrun, 2 * tokens, THINKING_TOKENS if tokens > 2 * limit else 0)

    def billed(self, post: Post, heard: Heard) -> Heard:
        """What isn't reported is booked at its worst."""
        usage, limit = Usage(usd=max(self.worst(post), heard.stated)), most_tokens(post.settings)
        if tokens := heard.tokens:
            self._tokens_a_byte = max(self._tokens_a_byte, 1.2 * tokens.prompt / post.size)
            self.note_output(tokens.output, limit)
            usd = self.price.usd(tokens.fresh, tokens.output or limit, *tokens[2:]) if self.price else 0.0
            usage = Usage(tokens.prompt, tokens.output, max(usd, heard.stated))
        return heard._replace(reply=replace(heard.reply, usage=usage))
