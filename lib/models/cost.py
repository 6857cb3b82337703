"""This module prices tokens, and keeps a results folder's spending under its cap."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from ..errors import BadInput

_CACHE_WRITE_FACTOR = 1.25  # Anthropic and OpenAI both charge this multiple of the input price for a cache write


@dataclass(frozen=True)
class Price:
    """A Price holds a model's rates, in dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    # If a prompt has more than `long_above` tokens, the whole call is billed at these multiples of the rates.
    long_above: int = 0
    long_input: float = 1
    long_output: float = 1

    def usd(self, uncached: float, output: float, cache_read: float = 0, cache_write: float = 0) -> float:
        """Return the cost of one call with these numbers of tokens."""
        prompt_cost = uncached * self.input + cache_read * self.cache_read + cache_write * self.cache_write
        if uncached + cache_read + cache_write > self.long_above:  # with no surcharge, both multiples are 1
            prompt_cost *= self.long_input
            output *= self.long_output
        return (prompt_cost + output * self.output) / 1e6

    def worst_case_usd(self, prompt: float, output: float) -> float:
        """Return the cost of one call if all its prompt tokens are billed at the highest of the three input rates."""
        return max(
            self.usd(prompt, output),
            self.usd(0, output, cache_read=prompt),
            self.usd(0, output, cache_write=prompt),
        )


def price_of(spec: str, given: Sequence[float] | None) -> Price | None:
    """Return the price that the user gave, or else the one in prices.json. Return None if there is neither.

    A listed surcharge on long prompts applies in both cases.
    """
    listed = json.loads(Path(__file__).with_name("prices.json").read_text())
    surcharge = listed["long_prompts"].get(spec, {})
    if given is None:
        if spec not in listed["models"]:
            return None
        return Price(**listed["models"][spec], **surcharge)

    if not _is_list_of_rates(given):
        raise BadInput(
            "A price must be two numbers (IN,OUT) or four (IN,OUT,CACHE_READ,CACHE_WRITE), in dollars per million "
            f"tokens, not {given!r}."
        )
    if len(given) == 4:
        return Price(given[0], given[1], cache_read=given[2], cache_write=given[3], **surcharge)
    # The discount on cache reads differs by model. Assuming none keeps the real cost under the cap.
    return Price(given[0], given[1], cache_read=given[0], cache_write=_CACHE_WRITE_FACTOR * given[0], **surcharge)


def _is_list_of_rates(given: object) -> bool:
    if not isinstance(given, list | tuple) or len(given) not in (2, 4):
        return False
    return all(isinstance(rate, Real) and 0 <= float(rate) < math.inf for rate in given)


class Budget:
    """A Budget keeps spending under a cap, in dollars.

    Before a call is sent, `hold` reserves its worst-case cost and writes that to disk. When the reply comes, `settle`
    corrects the amount. So if the process is killed, the calls in flight still count against the cap on the next run.
    """

    def __init__(self, cap: float | None, spent: float, write: Callable[[float], None]) -> None:
        """`write` saves each change to the amount spent, which may be negative."""
        self.cap = math.inf if cap is None else cap
        self.spent = spent
        self.held = 0.0  # reserved for the calls in flight
        self._write = write

    def fits(self, usd: float) -> bool:
        """Return whether this much more can be spent without passing the cap."""
        # The sum is rounded so that 200 calls at $0.05 fit under $10.
        return not usd or round(self.spent + self.held + usd, 9) <= self.cap

    def hold(self, usd: float) -> bool:
        """Reserve this amount for a call. Return False, and reserve nothing, if it would pass the cap."""
        if not self.fits(usd):
            return False
        self._save_change(usd)
        self.held += usd
        return True

    def settle(self, held: float, usd: float) -> None:
        """Replace the amount that was `held` for a call with what the call really cost."""
        self.held -= held
        self.spent += usd
        self._save_change(usd - held)

    def refund(self, usd: float) -> None:
        """Take back an amount that was counted as spent, for work that was never done."""
        self.settle(0, -usd)

    def _save_change(self, usd: float) -> None:
        if usd:
            self._write(usd)
