"""This module defines `Model`, the one interface through which every model and agent is called."""

from collections import deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from types import MappingProxyType
from typing import Any, NamedTuple

from ..conversions import to_jsonable
from ..schema.calls import ModelInfo, Reply, Request
from .cost import Budget, Price

# Each request with its reply, in the order in which the replies finish.
ReplyStream = Generator[tuple[Request, Reply], None, None]

MAX_CONCURRENCY = 512
QUEUED_PER_WORKER = 8  # requests kept waiting for each concurrent call, so that no worker sits idle


class ModelOptions(NamedTuple):
    """These are the options that a user can give along with a model's spec."""

    readout: str | None = None  # "exact" or "sample"
    settings: Mapping[str, Any] | None = None  # the model's own settings, such as its temperature
    thinking: bool = False  # whether a hosted model may reason before it answers
    base_url: str | None = None
    price: Sequence[float] | None = None  # dollars per million tokens: input, output[, cache read, cache write]
    concurrency: int | None = None
    timeout: float | None = None  # the most seconds that one HTTP request may take, from start to end


class CallCost(NamedTuple):
    """A CallCost is a model's estimate for a list of requests."""

    usd: float = 0.0  # the likely cost, in dollars
    worst_case_usd: float = 0.0  # the cost in the worst case
    remember_calls: int = 0  # how many times an agent's remember() would be called


class Model:
    """A Model answers requests, and describes itself through the attributes below.

    A run calls `resume`, `quote`, `prepare`, `answer` (any number of times) and `release`, in that order. A subclass
    must set `name` and implement `answer`. Everything else has a default. Callers read the attributes, and never test
    which subclass they have.
    """

    # Saved calls are looked up by these three, so together they must hold everything that can change a reply.
    name: str
    readout: str = "sample"
    settings: Mapping[str, Any] = MappingProxyType({})

    # These are saved with the results.
    source = "real"  # or "simulated"
    device: str | None = None
    software: tuple[str, ...] = ()  # the libraries whose versions can change its replies

    # These say what its calls cost.
    price: Price | None = None
    free = True  # its calls are known to cost nothing, so a spending cap needs no price
    knows_cost = False  # it can say what its calls cost

    # These say what it can be sent.
    takes_prompt = True  # it takes a prompt and replies in text; if False, it takes the memory and sets `Reply.answer`
    prompt_seen = True  # we can see, and so save, the prompt that its language model receives
    continues_prefill = False  # it can continue a prefill: a reply whose first words were written for it
    keeps_state = False  # it has its own store, so two conditions never share a call, even if their memories are equal

    # These say how it should be run.
    guards: tuple[str, ...] = ("pilot", "no-memory", "swapped-model")  # which of `running.guards` may stop its run
    retries_failed_calls = True  # the next run asks a failed call again; if False, the failure is saved as a result
    instant = False  # it answers so quickly that a run with no results folder needs no estimate or progress bar
    queue_length = 1  # how many requests the scheduler should keep in its queue
    concurrency = 1  # how many requests it works on at once; a run that may stop early advances in steps of this size

    @property
    def model_info(self) -> ModelInfo:
        """Return the description of this model that is saved with its calls."""
        computed: dict[str, Any] = {
            "settings": to_jsonable(self.settings),
            "price": asdict(self.price) if self.price else None,
            "controlled": not self.takes_prompt,  # a user's function must pass the controls before it gets a verdict
            "lacks_address": False,  # it is True only for runs that older releases saved
        }
        declared = {field.name: getattr(self, field.name) for field in fields(ModelInfo) if field.name not in computed}
        return ModelInfo(**declared, **computed)

    def resume(self, saved: Sequence[ModelInfo], replies: Iterable[Reply] = ()) -> None:
        """Take note of what the results folder already holds.

        `saved` describes the models that were run on this task, and `replies` are this model's saved replies. A model
        may adopt the settings of an earlier run here, so that the saved calls of that run are reused.
        """

    def prepare(self, longest: Sequence[Request]) -> None:
        """Get ready to answer. Raise BadInput if the run's longest requests, given here, could not be answered."""

    def answer(self, queue: deque[Request], budget: Budget) -> ReplyStream:
        """Yield each request with its reply until the queue is empty. The caller may add requests between replies.

        A model that costs money must set `free = False`, and keep the spending cap itself. It calls `budget.hold`
        before each request and `budget.settle` after it, and raises `Stopped` when no request fits.
        """
        raise NotImplementedError

    def release(self) -> None:
        """Free whatever `prepare` acquired, now that the run is over."""

    def forget_memory(self, memory_id: str) -> None:
        """Free whatever is kept for one memory of past attempts, because no more requests will have this id."""

    def quote(self, requests: Sequence[Request]) -> CallCost:
        """Estimate what these requests would cost if they were sent in this order.

        A model may also plan from them: a vendor's model chooses here which prompt prefixes to cache.
        """
        return CallCost()

    def worst_case_usd(self, request: Request) -> float:
        """Return the most that sending this request once could cost, without any follow-up requests or store writes."""
        return 0.0
