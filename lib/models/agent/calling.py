"""This module calls a user's function and waits for its result, whether it is plain, async or streaming."""

import asyncio
import inspect
import threading
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from random import Random
from typing import Any

from ...errors import BadInput

_loop_lock = threading.Lock()  # so that two threads can't each start an event loop


class UserCodeError(Exception):
    """The user's function raised an exception or called sys.exit(). The message is its traceback."""


class _StreamIsNotText(BadInput):
    """The agent streamed something other than text. This stops the run, since every call would do the same."""


def call_user_code(work: Callable[[], Any], finish: Callable[[Any], Any] | None = None, on_loop: bool = False) -> Any:
    """Call `work`, await its result if that is awaitable, and return it. Raise UserCodeError if the call fails.

    If `finish` is given, the result is passed through it, and an async stream is first collected into a plain iterator.
    With `on_loop`, even a plain function is called in the event loop's thread.
    """
    collect_stream = finish is not None
    try:
        result = _run_on_loop(work, collect_stream) if on_loop else work()
        if inspect.isawaitable(result) or (collect_stream and isinstance(result, AsyncIterator)):
            pending = result
            result = _run_on_loop(lambda: pending, collect_stream)
        return finish(result) if finish else result
    except _StreamIsNotText:
        raise
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        raise UserCodeError(_format_traceback(error)) from None


def join_stream(output: Any) -> Any:
    """Join a stream of text pieces into one string. Return any other output unchanged."""
    if not isinstance(output, Iterator):
        return output
    pieces = [piece for piece in output if piece is not None]
    for piece in pieces:
        if not isinstance(piece, str):
            raise _StreamIsNotText(
                f"The agent streams pieces of type {type(piece).__name__}, and only text can be joined. Collect the "
                "stream inside the agent, and return the finished output."
            )
    return "".join(pieces)


def wait_for_write(returned: Any) -> Any:
    """Wait until the write is done, if remember() returned a future, a thread or a generator that has yet to run."""
    if isinstance(returned, Future):
        return returned.result()
    if isinstance(returned, threading.Thread):
        returned.join()
    elif inspect.isgenerator(returned):
        list(returned)
    return returned


def is_async(function: object) -> bool:
    """Return whether this is an async function or generator, a wrapper of one, or an object with an async __call__."""
    if not callable(function):
        return False
    candidates = (inspect.unwrap(function), type(function).__call__)
    return any(inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in candidates)


def with_seed_argument(function: Callable[..., Any], requirement: str) -> Callable[[Any, Any, str], Any]:
    """Wrap a function of two arguments so that it takes a third: a string from which a random seed is derived.

    The seed is passed on only if the function has a `seed` parameter with no default. If the function can't be called
    with two arguments, raise BadInput with `requirement` as the start of its message.
    """
    try:
        signature = inspect.signature(function)
        needs_seed = _requires_seed(signature)
        if needs_seed:
            signature.bind("first", "second", seed=0)
        else:
            signature.bind("first", "second")
    except TypeError as error:
        raise BadInput(f"{requirement}: {error}.") from None
    except ValueError:  # a compiled function has no signature to check
        needs_seed = False
    if needs_seed:
        return lambda first, second, key: function(first, second, seed=Random(key).getrandbits(31))
    return lambda first, second, key: function(first, second)


def _requires_seed(signature: inspect.Signature) -> bool:
    """Return whether the function has a `seed` parameter with no default, after its first two."""
    later_names = list(signature.parameters)[2:]
    return "seed" in later_names and signature.parameters["seed"].default is inspect.Parameter.empty


def _format_traceback(error: BaseException) -> str:
    """Format the error's traceback without the frames of this module."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
    return "".join(["Traceback (most recent call last):\n", *lines]).strip()


def _run_on_loop(work: Callable[[], Any], collect_stream: bool) -> Any:
    """Call `work` in the background event loop, await its result there, and block until it is done."""

    async def result_or_error() -> tuple[Any, BaseException | None]:
        try:
            result = work()
            if inspect.isawaitable(result):
                result = await result
            if collect_stream and isinstance(result, AsyncIterator):
                result = iter([piece async for piece in result])
            return result, None
        except (SystemExit, KeyboardInterrupt, asyncio.CancelledError) as error:
            return None, error  # raised here, the first two would stop the loop

    with _loop_lock:
        future = asyncio.run_coroutine_threadsafe(result_or_error(), _background_loop())
    try:
        result, error = future.result()
    finally:
        future.cancel()  # it is still running if the user interrupted the wait
    if error:
        raise error
    return result


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    """Return the event loop that runs all the user's async code, in a thread of its own.

    A notebook's own loop can't be used, because it is busy with the cell. One loop serves every run, because an async
    client stays tied to the loop on which it was first used.
    """
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            # A task that the agent started may exit. Whatever awaits that task gets the error, and the loop goes on.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=serve, daemon=True).start()
    return loop
