"""Prices, and the cap on what a results folder may spend."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from ..errors import BadInput

CACHE_WRITE = 1.25  # times the price of input, at both Anthropic and OpenAI


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    long_above: int = 0  # a prompt of more tokens has its whole call billed at these multiples
    long_input: float = 1
    long_output: float = 1

    def usd(self, fresh: float, output: float, cache_read: float = 0, cache_write: float = 0) -> float:
        prompt = fresh * self.input + cache_read * self.cache_read + cache_write * self.cache_write
        if fresh + cache_read + cache_write > self.long_above:
            prompt, output = prompt * self.long_input, output * self.long_output
        return (prompt + output * self.output) / 1e6

    def at_most(self, tokens: float, output: float) -> float:
        return max(self.usd(tokens, output), self.usd(0, output, tokens), self.usd(0, output, 0, tokens))


def price_of(spec: str, given: Sequence[float] | None) -> Price | None:
    listed = json.loads(Path(__file__).with_name("prices.json").read_text())
    long = listed["long_prompts"].get(spec, {})
    if given is None:
        return Price(**listed["models"][spec], **long) if spec in listed["models"] else None
    rates = given if isinstance(given, list | tuple) else ()
    if len(rates) not in (2, 4) or not all(isinstance(rate, Real) and 0 <= float(rate) < math.inf for rate in rates):
        raise BadInput(
            "A price is two numbers, IN,OUT, or four, IN,OUT,CACHE_READ,CACHE_WRITE, in dollars per million tokens, "
            f"not {given!r}."
        )
    # Discounts on reads differ by model, so none is assumed: the cap must hold.
    cache_read, cache_write = given[2:] or (given[0], CACHE_WRITE * given[0])
    return Price(given[0], given[1], cache_read, cache_write, **long)


class Budget:
    """A ledger that books each call's worst case before it is sent, so that not even a kill can pass the cap."""

    def __init__(self, cap: float | None, spent: float, write: Callable[[float], None]) -> None:
        self.cap = math.inf if cap is None else cap
        self.spent = spent
        self.held = 0.0  # for calls in flight
        self._write = write

    def fits(self, usd: float) -> bool:
        # Rounded, so that 200 calls at $0.05 fit under $10.
        return not usd or round(self.spent + self.held + usd, 9) <= self.cap

    def hold(self, usd: float) -> bool:
        if not self.fits(usd):
            return False
        self._book(usd)
        self.held += usd
        return True

    def settle(self, held: float, usd: float) -> None:
        self.held -= held
        self.spent += usd
        self._book(usd - held)

    def _book(self, usd: float) -> None:
        if usd:
            self._write(usd)
