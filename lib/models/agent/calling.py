"""Calls a user's function, whether it is plain, async or streaming."""

import asyncio
import inspect
import threading
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from random import Random
from typing import Any

from ...errors import BadInput

_starting = threading.Lock()


class Failed(Exception):
    """The user's function raised or exited. The message is its traceback."""


def call(function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    """What the function gives in the end: awaited if need be, and a stream as a list of its pieces in `Pieces`."""
    try:
        output = function(*arguments, **named)
        if inspect.isawaitable(output) or isinstance(output, AsyncIterator):
            with _starting:
                future = asyncio.run_coroutine_threadsafe(_awaited(output), _background_loop())
            try:
                output, raised = future.result()
            finally:
                future.cancel()  # after an interrupt
            if raised:
                raise raised
        return Pieces(output) if isinstance(output, Iterator) else output
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        lines = [*traceback.format_list(theirs), *traceback.format_exception_only(error)]
        raise Failed("".join(["Traceback (most recent call last):\n", *lines]).strip()) from None


def takes_seed(function: Callable[..., Any], must: str) -> bool:
    """Checks that it takes two arguments. Only a required `seed` is ours to fill: one with a default is the user's."""
    try:
        signature = inspect.signature(function)
        seed = signature.parameters.get("seed")
        wanted = seed is not None and seed.default is seed.empty and "seed" not in list(signature.parameters)[:2]
        signature.bind("first", "second", **({"seed": 0} if wanted else {}))
    except TypeError as error:
        raise BadInput(f"{must}: {error}.") from None
    except ValueError:  # a compiled function has no signature to check
        return False
    return wanted


def seed_for(key: str) -> int:
    return Random(key).getrandbits(31)


class Pieces(list[Any]):
    def joined(self) -> str:
        if odd := [piece for piece in self if not isinstance(piece, str | None)]:
            raise BadInput(
                f"The agent streams pieces of type {type(odd[0]).__name__}, and only text can be joined. Collect the "
                "stream inside the agent, and return the finished output."
            )
        return "".join(filter(None, self))


async def _awaited(output: Any) -> tuple[Any, BaseException | None]:
    try:
        output = await output if inspect.isawaitable(output) else output
        return (Pieces([piece async for piece in output]) if isinstance(output, AsyncIterator) else output), None
    except (SystemExit, KeyboardInterrupt, asyncio.CancelledError) as error:  # the first two would end the loop
        return None, error


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    """A notebook's own loop is busy with the cell. One loop serves all runs, since async clients stay tied to it."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            try:
                loop.run_forever()
            except (SystemExit, KeyboardInterrupt):  # from a task that the agent started; its awaiter hears of it
                continue

    threading.Thread(target=serve, daemon=True).start()
    return loop
