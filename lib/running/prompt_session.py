"""This module asks a model prompts that the user has written, one at a time, as the notebooks' own loops do."""

from collections import defaultdict, deque
from typing import NamedTuple
from zlib import crc32

from ..errors import BadInput, Stopped
from ..pipeline import PreparedCase
from ..prompts import Prompt
from ..schema.calls import CONTROL_PREFIX, Request, Slot
from ..schema.designs import Design
from ..task import Case, Entry
from .asker import PreparedCall
from .chains import CallChain, GradedAnswer, follow_chains, seeds_of, start_chains
from .runner import Runner
from .scheduler import Scheduler

_LONGEST_REQUESTS = 8  # `Model.prepare` is given this many of the design's longest requests, to plan its RAM


class ModelAnswer(NamedTuple):
    """This holds a model's answer to one prompt."""

    chances: dict[str, float]  # the probability of each answer; a sampled reply has 1 for the answer that it gave
    answer: str | None  # sampled from the probabilities, or read from the reply
    text: str


class PromptSession:
    """This is the `ask` function of `Study.asking()`. Call it with a prompt to get the model's answer.

    If the study's design has a question with the same prompt, the call is saved as that question's, and a later run of
    the study reuses it. Any other prompt is saved too, but is left out of the results.
    """

    def __init__(self, runner: Runner, scheduler: Scheduler, design: Design) -> None:
        self.runner = runner
        self._scheduler = scheduler
        self._model_is_prepared = False
        self._design_calls: dict[tuple[str, str], deque[PreparedCall]] = {}  # by the text of their prompt
        self._blocked_chains: dict[str, list[CallChain]] = defaultdict(list)  # by the id of the call that they need
        self._index_design_calls(list(start_chains(runner.pipeline, seeds_of(design))))

    def __call__(self, prompt: Prompt) -> ModelAnswer:
        """Return the model's answer to the prompt, from a saved call if there is one."""
        if not isinstance(prompt, Prompt):
            raise BadInput(
                f"ask() needs a prompt, not a {type(prompt).__name__}. Build one with "
                "template.render(task, attempts, input)."
            )
        runner = self.runner
        call = self._call_for(prompt)
        if not runner.record.saved_reply(call):
            self._prepare_model(call.request)
        self._scheduler.run(runner, [[call.question]])
        reply = runner.record.saved_reply(call)
        if reply is None:
            raise Stopped(f"The call failed after all retries. {runner.failures[Slot.of(call.question)]}")
        # This answer reveals the next prompt of any loop that was waiting for it.
        self._index_design_calls(self._blocked_chains.pop(call.id, []))
        probabilities = reply.probs
        if not probabilities:
            probabilities = {choice: float(choice == reply.answer) for choice in call.request.choices}
        return ModelAnswer(probabilities, reply.answer, reply.output or "")

    def _call_for(self, prompt: Prompt) -> PreparedCall:
        """Return the design's call that has this prompt, or else a call outside the design."""
        matches = self._design_calls.get((prompt.system, prompt.transcript))
        if not matches:
            return self._call_outside_design(prompt)
        call = matches[0]
        matches.rotate(-1)  # several cases of a seed may have the same prompt, and they take turns
        return call

    def _index_design_calls(self, started: list[CallChain]) -> None:
        """Follow these chains as far as the saved replies go, and index each call on the way by its prompt."""
        for chain in follow_chains(started, self._index_and_look_up):
            self._blocked_chains[self.runner.prepare(chain.question).id].append(chain)

    def _index_and_look_up(self, question: PreparedCase) -> GradedAnswer | None:
        call = self.runner.prepare(question)
        matches = self._design_calls.setdefault((call.prompt.system, call.prompt.transcript), deque())
        # If several seeds or conditions have this prompt, it goes to the first of them.
        if not matches or matches[0].request.memory_id == call.request.memory_id:
            matches.append(call)
        return self.runner.saved_answer(question)

    def _call_outside_design(self, prompt: Prompt) -> PreparedCall:
        """Prepare the prompt as a control's call, so that it is saved but appears in no result or figure."""
        topic = self.runner.record.task.topic
        memory = [
            Entry(Case(attempt.input, group=topic(attempt.input)), attempt.output, attempt.reward)
            for attempt in prompt.memory
        ]
        case = Case(prompt.input, group=topic(prompt.input))
        trial = crc32((prompt.system + prompt.transcript).encode(errors="replace"))  # gives each prompt its own slot
        question = PreparedCase(
            "asked", seed=0, condition=f"{CONTROL_PREFIX}asked", k=0, trial=trial, case=case, memory=memory
        )
        return self.runner.asker.prepare_with_prompt(question, prompt)

    def _prepare_model(self, request: Request) -> None:
        """Get the model ready, once, just before the first call that isn't saved."""
        if self._model_is_prepared:
            return
        design_requests = [matches[0].request for matches in self._design_calls.values()]
        design_requests.sort(key=lambda design_request: design_request.size_in_bytes)
        self.runner.model.prepare([request, *design_requests[-_LONGEST_REQUESTS:]])
        self._model_is_prepared = True
