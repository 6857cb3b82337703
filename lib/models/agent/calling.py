"""Calls a user's function, whether it is plain, async or streaming."""

import asyncio
import inspect
import threading
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from random import Random
from typing import Any

from ...errors import BadInput

_starting = threading.Lock()


class Failed(Exception):
    """The user's function raised or exited. The message is its traceback."""


def call(work: Callable[[], Any], finish: Callable[[Any], Any] | None = None, on_loop: bool = False) -> Any:
    """What the work gives in the end, awaited and then passed through `finish`. `on_loop` begins it there too."""
    try:
        output = _on_the_loop(work, bool(finish)) if on_loop else work()
        if inspect.isawaitable(output) or (finish and isinstance(output, AsyncIterator)):
            output = _on_the_loop(partial(lambda begun: begun, output), bool(finish))
        return finish(output) if finish else output
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if isinstance(error, _NotText):
            raise
        theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        lines = [*traceback.format_list(theirs), *traceback.format_exception_only(error)]
        raise Failed("".join(["Traceback (most recent call last):\n", *lines]).strip()) from None


def joined(output: Any) -> Any:
    """A stream as its whole text."""
    if not isinstance(output, Iterator):
        return output
    pieces = list(output)
    if odd := [piece for piece in pieces if not isinstance(piece, str | None)]:
        raise _NotText(
            f"The agent streams pieces of type {type(odd[0]).__name__}, and only text can be joined. Collect the "
            "stream inside the agent, and return the finished output."
        )
    return "".join(filter(None, pieces))


def waited_for(returned: Any) -> Any:
    """A write may have been handed to a worker, or not even begun."""
    if isinstance(returned, threading.Thread):
        returned.join()
    elif inspect.isgenerator(returned):
        list(returned)
    return returned.result() if isinstance(returned, Future) else returned


def is_async(function: Any) -> bool:
    parts = (inspect.unwrap(function), type(function).__call__) if callable(function) else ()
    return any(inspect.iscoroutinefunction(part) or inspect.isasyncgenfunction(part) for part in parts)


def seeded(function: Callable[..., Any], must: str) -> Callable[[Any, Any, str], Any]:
    """With a third argument, a key to draw its `seed` from. Only a required seed is ours to fill."""
    try:
        signature = inspect.signature(function)
        seed = signature.parameters.get("seed")
        wanted = seed is not None and seed.default is seed.empty and "seed" not in list(signature.parameters)[:2]
        signature.bind("first", "second", **({"seed": 0} if wanted else {}))
    except TypeError as error:
        raise BadInput(f"{must}: {error}.") from None
    except ValueError:  # a compiled function has no signature to check
        wanted = False
    if wanted:
        return lambda first, second, key: function(first, second, seed=Random(key).getrandbits(31))
    return lambda first, second, key: function(first, second)


class _NotText(BadInput):
    pass


def _on_the_loop(work: Callable[[], Any], may_stream: bool) -> Any:
    async def awaited() -> tuple[Any, BaseException | None]:
        try:
            output = work()
            output = await output if inspect.isawaitable(output) else output
            streams = may_stream and isinstance(output, AsyncIterator)
            return (iter([piece async for piece in output]) if streams else output), None
        except (SystemExit, KeyboardInterrupt, asyncio.CancelledError) as error:  # the first two would end the loop
            return None, error

    with _starting:
        future = asyncio.run_coroutine_threadsafe(awaited(), _background_loop())
    try:
        output, raised = future.result()
    finally:
        future.cancel()  # after an interrupt
    if raised:
        raise raised
    return output


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    """A notebook's own loop is busy with the cell. One loop serves all runs, since async clients stay tied to it."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # from a task that the agent started; its awaiter hears of it
                loop.run_forever()

    threading.Thread(target=serve, daemon=True).start()
    return loop
