"""A user's agent: a plain or async function from an input and a memory to an output."""

import asyncio
import inspect
import secrets
import threading
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from copy import deepcopy
from typing import Any

from ..designs import whole
from ..errors import BadInput
from ..plain import digest, plain, text
from ..task import Attempt
from .base import Answers, Model, Request, Result
from .cost import Budget
from .source import source, unwrapped

Agent = Callable[[Any, list[Attempt]], Any]


class Function(Model):
    speaks = False

    def __init__(
        self, agent: Agent, *, name: str | None, version: object, concurrency: int, prompt: Agent | None
    ) -> None:
        _check_signature(agent)
        self.agent, self.prompt, self.given_name = agent, prompt, name
        self.name = f"agent:{name or getattr(unwrapped(agent), '__name__', type(agent).__name__)}"
        # Without a version nothing says that the agent is the same as last time, so every run stands alone.
        self.settings = {"run": secrets.token_hex(4)} if version is None else {"version": str(version)}
        self.concurrency = whole("concurrency", concurrency, 1, 512)
        self.width = 1 if concurrency == 1 else 2 * concurrency
        self._loop: asyncio.AbstractEventLoop | None = None

    def details(self) -> dict[str, Any]:
        return {"agent": {"name": self.given_name, "source": digest(source(self.agent))}}

    def describe(self, input: Any, memory: Sequence[Attempt]) -> str:
        if self.prompt is None:
            return super().describe(input, memory)
        try:
            return text(self.prompt(*_copies(input, memory)))
        except Exception as error:
            raise BadInput(
                f"prompt= raised {error!r}. It must take (input, memory), whose rewards may be None."
            ) from error

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        # In the caller's own thread unless asked otherwise: an agent's database or client may be tied to it.
        while queue and self.concurrency == 1:
            request = queue.popleft()
            yield request, self._call(request)
        pool = ThreadPoolExecutor(self.concurrency)
        flying: dict[Future[Result], Request] = {}
        try:
            while queue or flying:
                while queue and len(flying) < self.concurrency:
                    request = queue.popleft()
                    flying[pool.submit(self._call, request)] = request
                for done in wait(flying, return_when=FIRST_COMPLETED).done:
                    yield flying.pop(done), done.result()
        finally:
            pool.shutdown(wait=False)

    def release(self) -> None:
        if self._loop:
            for task in asyncio.all_tasks(self._loop):
                self._loop.call_soon_threadsafe(task.cancel)

    def _call(self, request: Request) -> Result:
        arguments = _copies(request.input, request.memory)
        try:
            output = self.agent(*arguments)
            if inspect.isawaitable(output):
                self._loop = _background_loop()
                output = asyncio.run_coroutine_threadsafe(_awaited(output), self._loop).result()
        except Exception as error:
            below = error.__traceback__.tb_next if error.__traceback__ else None
            return Result("failed", error="".join(traceback.format_exception(type(error), error, below)).strip())
        try:
            return Result("ok", deepcopy(output))  # the agent may go on changing what it returned
        except TypeError:
            return Result("ok", plain(output))


_loops: list[asyncio.AbstractEventLoop] = []
_starting = threading.Lock()


def _background_loop() -> asyncio.AbstractEventLoop:
    """A notebook's own loop is busy with the cell. One loop serves all runs, since async clients stay tied to it."""
    with _starting:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[0].run_forever, daemon=True).start()
    return _loops[0]


async def _awaited(output: Awaitable[Any]) -> Any:
    return await output


def _copies(input: Any, memory: Sequence[Attempt]) -> tuple[Any, list[Attempt]]:
    return deepcopy(input), [Attempt(deepcopy(a.input), deepcopy(a.output), a.reward) for a in memory]


def _check_signature(agent: Agent) -> None:
    try:
        inspect.signature(agent).bind("input", "memory")
    except TypeError as error:
        raise BadInput(f"The agent must be a function of (input, memory), or a model's spec: {error}.") from None
    except ValueError:  # a compiled function has no signature to check
        return
