"""This module lets a user's own program ask a model in the same way as a test asked it."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ..conversions import digest, to_text
from ..errors import Stopped
from ..memory import Store
from ..models import open_model
from ..models.cost import Budget
from ..prompts import Prompt, template_for
from ..running.asker import Asker
from ..schema.calls import Reply, Request
from ..task import About, Task

ModelAnswer = Mapping[str, float] | str | None  # each answer's probability, one answer, or no readable answer


def open_asker(model: str, store: Store[Any], **options: Any) -> Callable[[Prompt], ModelAnswer]:
    """Open a model for use in your own program, so that it is asked and read in the same way as in a test.

        ask = open_asker("hf:HuggingFaceTB/SmolLM3-3B", store)
        output = store.decide(ticket, ask(store.prompt(ticket)))

    Its calls are not saved, and no spending cap applies to them.

    Args:
        model: The model's spec.
        store: The memory's store, which supplies the possible answers and the prompt format.
        **options: The model's options, such as `readout` and `settings`, as for `run`.

    Returns:
        A function that takes a prompt from `store.prompt`. It returns a dict of each answer's probability, or one
        answer, or None if the reply can't be read. `store.decide` takes any of these.
    """
    task = Task()
    task.about = About("", tuple(map(to_text, store.choices)), store.scale, nouns=store.nouns)
    opened_model = open_model(model, task.about.choices, "exact", **options)
    asker = Asker(opened_model, task, template_for(task.about, store.memory.format))
    lock = threading.Lock()
    prepared_size = 0

    def send(request: Request) -> Reply:
        nonlocal prepared_size
        if request.size_in_bytes > prepared_size:
            # A local model reserves RAM for its longest prompt. Preparing for twice the size avoids doing that often.
            prepared_size = 2 * request.size_in_bytes
            # Each " a" adds two bytes, so this doubles the request's size.
            padded = replace(request, prompt=request.prompt + " a" * (request.size_in_bytes // 2))
            opened_model.prepare([request, padded])
        no_cap = Budget(None, 0, lambda usd: None)
        ((_, reply),) = opened_model.answer(deque([request]), no_cap)
        if reply.status == "failed":
            raise Stopped(f"The call failed after all retries. {reply.error}")
        return reply

    def ask(prompt: Prompt) -> ModelAnswer:
        key = digest(prompt.transcript)
        request = Request.of(prompt, input=prompt.input, memory=(), choices=task.about.choices, key=key)
        with lock:
            reply = asker.read_reply(send(request))
            if asker.needs_second_ask(reply):  # the reply was prose, so ask once more for the answer alone
                second_reply = send(asker.second_ask_request(request, reply))
                reply = asker.merge_replies(request, reply, second_reply)
        return reply.probs or reply.answer

    return ask
