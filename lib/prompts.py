"""The one template through which a language model sees a question."""

import json
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from string import Formatter
from typing import Any

from .calls import Prompt, template_hash
from .errors import BadInput
from .plain import text
from .task import About, Attempt, Task

_PLACEHOLDERS = {
    "system": {"choices", "explanation"},
    "explanation": {"success", "failure"},
    "attempt": {"input", "output", "label"},
    "label": {"reward"},
    "memory": {"attempts"},
    "question": {"memory", "input", "choices"},
}


@dataclass(frozen=True)
class Template:
    """Change any part: `Template(success="correct", failure="wrong")`."""

    system: str = (
        "You dispatch orders. Each order must be sent along one of these routes: {choices}. "
        "A fixed rule, which you are not told, makes exactly one route right for each order. "
        "{explanation}If you are unsure, guess. Reply with the name of one route and nothing else."
    )
    explanation: str = "Past attempts carry a reward: {success} if the route was right, {failure} if it was wrong. "
    attempt: str = "Order: {input} | Route: {output}{label}"
    label: str = " | Reward: {reward}"
    memory: str = "Past attempts:\n{attempts}"
    empty: str = "There are no past attempts yet, so guess."
    # The input comes last, so that all questions about one memory share every token before it.
    question: str = (
        "{memory}\n\nName the route for the next order. Answer with one word: {choices}.\nOrder: {input} | Route:"
    )
    success: str = "1"
    failure: str = "0"
    opening: str = ""  # begins the reply, where the model allows that
    name: str = field(default="", compare=False)  # for figures and tables; no part of the hash

    def __post_init__(self) -> None:
        for part, value in asdict(self).items():
            if not isinstance(value, str):
                raise BadInput(f"The template's {part} must be text, not {value!r}.")
        for part, allowed in _PLACEHOLDERS.items():
            try:
                used = {name for _, name, _, _ in Formatter().parse(getattr(self, part)) if name is not None}
            except ValueError as error:
                raise BadInput(f"The template's {part} has a stray brace; write {{{{ for one ({error}).") from None
            if unknown := used - allowed:
                raise BadInput(f"The template's {part} uses {sorted(unknown)}, but can only use {sorted(allowed)}.")
        if "{input}" not in self.question:
            raise BadInput("The template's question must hold {input}, or the model would never see the case.")

    def edited(self, path: str | Path) -> "Template":
        """With the parts that a TOML file names replaced."""
        try:
            parts = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise BadInput(f"Can't read the template {path} as TOML in UTF-8: {error}") from None
        known = [part.name for part in fields(self)]
        if unknown := sorted(parts.keys() - known):
            raise BadInput(f"The template {path} has unknown parts {unknown}. The parts are {', '.join(known)}.")
        if not parts:
            raise BadInput(f"The template {path} names no part. The parts are {', '.join(known)}.")
        return replace(self, **parts)

    @property
    def hash(self) -> str:
        return template_hash(self)

    def prompter(self, task: Task, memory: Sequence[Attempt], labelled: bool) -> Callable[[Any], Prompt]:
        """From an input to its prompt. The memory is written out once, for all questions about it."""
        choices = task.about.choices
        system, listing = self.instructions(choices, labelled), self.listing(memory)

        def prompt_for(input: Any) -> Prompt:
            words = self.prompt(listing, input, choices)
            return Prompt(system, words, opening=self.opening, shared=words.find(listing) + len(listing))

        return prompt_for

    def instructions(self, choices: Sequence[str], labelled: bool) -> str:
        explanation = self.explanation.format(success=self.success, failure=self.failure) if labelled else ""
        names = ", ".join(json.dumps(c, ensure_ascii=False) if "," in c else quoted(c) for c in choices)
        return self.system.format(choices=names, explanation=explanation)

    def listing(self, memory: Sequence[Attempt]) -> str:
        lines = [
            self.attempt.format(input=quoted(a.input), output=quoted(a.output), label=self._label(a.reward))
            for a in memory
        ]
        return self.memory.format(attempts="\n".join(lines)) if lines else self.empty

    def prompt(self, listing: str, input: Any, choices: Sequence[str]) -> str:
        return self.question.format(memory=listing, input=quoted(input), choices=", ".join(map(quoted, choices)))

    def _label(self, reward: float | None) -> str:
        if reward is None:
            return ""
        return self.label.format(reward=self.success if reward == 1 else self.failure if reward == 0 else reward)


def template_for(about: About, given: Template | str | None = None) -> Template:
    """The template that was given, or else one that fits the task."""
    if isinstance(given, Template):
        return given
    if about.nouns == ("order", "route"):
        return Template()
    if about.choices:
        return Template(
            system="You sort texts. Each text belongs to exactly one of these categories: {choices}. "
            "{explanation}If you are unsure, guess. Reply with the name of one category and nothing else.",
            explanation="Past attempts carry a reward: {success} if the category was right, "
            "{failure} if it was wrong. ",
            attempt="Text: {input} | Category: {output}{label}",
            question="{memory}\n\nName the category of the next text. Answer with its name alone.\n"
            "Text: {input} | Category:",
        )
    worst, best = about.scale
    return Template(
        system="Give the best output for the input. {explanation}If you are unsure, guess. "
        "Reply with the output alone.",
        explanation=f"Past attempts carry a reward, from {worst} (the worst) to {best} (the best). ",
        attempt="Input: {input} | Output: {output}{label}",
        question="{memory}\n\nGive the output for the next input.\nInput: {input} | Output:",
    )


_HARMLESS = re.compile(r"[\w ,.?!'’/&()+#%$£€@*;-]+")
# Field separators, line breaks that JSON leaves alone, and the opening of a chat-control token.
_STRUCTURE = re.compile(r"[|\x85\u2028\u2029]|<(?=[^\s<>]{1,40}>)|\[(?=/?[A-Z_]{4,}\])")


def quoted(value: Any) -> str:
    """A user's text on one line, unable to pose as a memory entry, a label or a turn of the chat."""
    words = text(value)
    if _HARMLESS.fullmatch(words):
        return words
    return _STRUCTURE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(words, ensure_ascii=False))
