"""Asks a model in a program of the user's own, in the very way that a test asked it."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..errors import Stopped
from ..memory import Store
from ..models import open_model
from ..models.cost import Budget
from ..plain import digest, text
from ..prompts import Prompt, template_for
from ..running.asker import Asker
from ..schema.calls import Reply, Request
from ..task import About, Task


def open_asker(model: str, store: Store[Any], **options: Any) -> Callable[[Prompt], Any]:
    """Gives a function from `store.prompt(input)` to what `store.decide` takes: the answers' chances, or one answer.

    That is None if no reply can be read. The `options` are the model's, as in `run`. Nothing is saved or capped.
    """
    task = Task()
    task.about = About("", tuple(map(text, store.choices)), store.scale, nouns=store.nouns)
    opened, lock, longest = open_model(model, task.about.choices, "exact", **options), threading.Lock(), 0
    asker = Asker(opened, task, template_for(task.about, store.memory.format))

    def reply_to(request: Request) -> Reply:
        nonlocal longest
        if request.size > longest:  # a local model plans its memory for the longest prompt, so leave room to grow
            longest = 2 * request.size
            opened.prepare([request, replace(request, prompt=request.prompt + " a" * (request.size // 2))])
        ((_, reply),) = opened.answer(deque([request]), Budget(None, 0, lambda usd: None))
        if reply.status == "failed":
            raise Stopped(f"The call failed after all retries. {reply.error}")
        return reply

    def ask(prompt: Prompt) -> Any:
        key = digest(prompt.transcript)
        request = Request.of(prompt, input=prompt.input, memory=(), choices=task.about.choices, key=key)
        with lock:
            reply = asker.read(reply_to(request))
            if asker.wants_name(reply):
                reply = asker.both(request, reply, reply_to(asker.for_the_name(request, reply)))
        return reply.probs or reply.answer

    return ask
