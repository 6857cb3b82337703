"""A `Template` turns a memory and a case into a `Prompt` for a language model. docs/formats.md has examples."""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from string import Formatter
from typing import Any, NamedTuple

from .conversions import digest, to_text
from .errors import BadInput
from .formats import DEFAULT_FORMAT as DEFAULT_FORMAT
from .formats import FORMAT_BUILDERS
from .routing import Routing
from .task import About, Attempt, Entry, Scale, Task, tidy_number

LAYOUTS = (
    "",  # a line for each attempt
    "sentences",  # the same, but an output is quoted if it could start another sentence
    "apart",  # a list for each reward, with the label as its heading
    "successes",  # the same, without the failures
    "tally",  # a line for each topic and output, with the number of tries and their mean reward
    "turns",  # an earlier exchange of the chat for each attempt
    "examples",  # the same, without the failures
)
# Each part of a template may use these placeholders.
_PLACEHOLDERS = {
    "system": {"choices", "explanation"},
    "explanation": {"success", "failure"},
    "attempt": {"input", "topic", "output", "label", "count"},
    "unlabelled": {"input", "topic", "output", "count"},
    "label": {"reward"},
    "partial": {"percent", "reward"},
    "memory": {"attempts"},
    "question": {"memory", "input", "topic", "choices", "success"},
    "opening": {"input", "topic", "success"},
}

_CHAT_LAYOUTS = ("turns", "examples")  # these write attempts as earlier turns of the conversation
# These parts count in a template's hash only if they are set, so templates saved without them keep their hashes.
_OPTIONAL_PARTS = ("opening", "partial", "unlabelled", "layout")

Topic = Callable[[Any], str]  # names an input for the {topic} placeholder, as `Task.topic` does
Attempts = Sequence[Attempt | Entry]


class Prompt(NamedTuple):
    """A Prompt is everything that a language model is sent for one case. Use `messages` to send it to a chat API.

    Attributes:
        system: The system message.
        text: The last user turn.
        turns: The earlier exchanges, each as (user, assistant).
        opening: The words with which the model's reply is begun for it, if any.
        shared_prefix_length: The length of the start of `text` that is the same for all cases with this memory, and can
            be cached.
        input: The case's input. A simulated model reads this and `memory` in place of the text.
        memory: The attempts that the prompt was made from.
        answer_only: Whether the reply should be the answer alone, so that probabilities are read at its very start.
    """

    system: str
    text: str
    turns: tuple[tuple[str, str], ...] = ()
    opening: str = ""
    shared_prefix_length: int = 0
    input: Any = None
    memory: tuple[Attempt | Entry, ...] = ()
    answer_only: bool = False

    @property
    def messages(self) -> list[dict[str, str]]:
        """Return the prompt as chat messages. If there is an `opening`, it is the last message, from the assistant."""
        messages = [{"role": "system", "content": self.system}]
        for user, assistant in self.turns:
            messages.append({"role": "user", "content": user})
            messages.append({"role": "assistant", "content": assistant})
        messages.append({"role": "user", "content": self.text})
        if self.opening:
            messages.append({"role": "assistant", "content": self.opening})
        return messages

    @property
    def transcript(self) -> str:
        """Return everything but the system message as one text, which is how the results save a prompt."""
        earlier = "".join(f"{user}\n\n[assistant]\n{assistant}\n\n[user]\n" for user, assistant in self.turns)
        if self.opening:
            return f"{earlier}{self.text}\n\n[assistant]\n{self.opening}"
        return earlier + self.text


@dataclass(frozen=True)
class Template:
    """A Template holds the wording of a prompt, in parts that can be changed one by one.

    For example, `Template(success="correct", failure="wrong")` shows rewards as words. The defaults are worded for the
    routing task. On another task, the parts that you haven't changed are reworded to fit it.

    A template is given only the input and the attempts as the condition shows them, so it can't leak a right answer.
    {topic} is the task's short name for an input, such as an order's region. By default it is the whole input.

    Args:
        system: The system message. It may use {choices} and {explanation}.
        explanation: The sentence that explains the rewards. It is left out if the memory shows no reward labels. It may
            use {success} and {failure}.
        attempt: One past attempt. It may use {input}, {topic}, {output}, {label} and, in a tally, {count}.
        label: An attempt's reward label. It may use {reward}.
        memory: The text around all the attempts, which stand at {attempts}.
        empty: The text that replaces `memory` if there are no attempts.
        question: The user's turn. It must use {input} or {topic}, and may use {memory}, {choices} and {success}.
        success: The word for the best reward. If this and `failure` are left as they are, rewards appear as numbers.
        failure: The word for the worst reward.
        opening: The words that begin the model's reply, for a model that can continue one. It may use {input}, {topic}
            and {success}.
        partial: The words for a reward between the worst and the best. It may use {percent} and {reward}. By default
            the number is shown.
        unlabelled: An attempt without a label. By default it is `attempt` with an empty {label}.
        layout: How the attempts are arranged. By default each has a line. The others are "sentences", "apart",
            "successes", "tally", "turns" and "examples".
        name: What figures and tables call this template. Changing the name doesn't cause new calls.
    """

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
    # The input comes last, so that all cases with the same memory share the tokens before it, which can be cached.
    question: str = (
        "{memory}\n\nName the route for the next order. Answer with one word: {choices}.\nOrder: {input} | Route:"
    )
    success: str = "1"
    failure: str = "0"
    opening: str = ""
    partial: str = ""
    unlabelled: str = ""
    layout: str = ""
    name: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        for part, value in asdict(self).items():
            if not isinstance(value, str):
                raise BadInput(f"The template's {part} must be text, not {value!r}.")
        for part, allowed in _PLACEHOLDERS.items():
            if unknown := self._placeholders_in(part) - allowed:
                raise BadInput(
                    f"The template's {part} uses the placeholders {sorted(unknown)}, "
                    f"but can only use {sorted(allowed)}."
                )
        if not self._placeholders_in("question") & {"input", "topic"}:
            raise BadInput(
                "The template's question must hold {input} or {topic}, or the model would never see the case."
            )
        if self.layout not in LAYOUTS:
            raise BadInput(f"Unknown layout {self.layout!r}. Leave it empty, or choose from {', '.join(LAYOUTS[1:])}.")

    def edited(self, path: str | Path) -> "Template":
        """Return a copy in which the parts that the TOML file at `path` sets are replaced."""
        try:
            parts = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise BadInput(f"The template {path} can't be read as TOML in UTF-8: {error}") from None
        known = [part.name for part in fields(self)]
        if unknown := sorted(parts.keys() - known):
            raise BadInput(f"The template {path} has unknown parts {unknown}. The parts are {', '.join(known)}.")
        if not parts:
            raise BadInput(f"The template {path} sets no part. Set at least one of {', '.join(known)}.")
        return replace(self, **parts)

    @property
    def parts(self) -> dict[str, str]:
        """Return the parts that decide the prompt, which are the ones that are saved and hashed."""
        parts = asdict(self)
        del parts["name"]
        return {part: wording for part, wording in parts.items() if wording or part not in _OPTIONAL_PARTS}

    @property
    def hash(self) -> str:
        """Return the hash by which saved results identify this template."""
        return digest(self.parts, 12)

    @property
    def cues(self) -> tuple[str, ...]:
        """Return the words that a model may repeat before its answer: ("Route",) if the question ends in "Route:"."""
        return tuple(re.findall(r"(\w[\w ]*):\s*\Z", self.question))

    @property
    def hides_failures(self) -> bool:
        """Return whether failures are left out. Rewards then matter even to a model that never reads them."""
        return self.layout in ("successes", "examples")

    def render(self, task: Task, memory: Attempts, input: Any, labelled: bool = True) -> Prompt:
        """Return the prompt that a run on `task` would send for this memory and input.

        Pass `labelled=False` for a memory whose rewards are hidden, to leave out the explanation of rewards.
        """
        return template_for(task.about, self).prompt_builder(task.about, memory, labelled, task.topic)(input)

    def prompt_builder(
        self, about: About, memory: Attempts, labelled: bool, topic: Topic = to_text
    ) -> Callable[[Any], Prompt]:
        """Return a function from an input to its prompt. The memory is written out once, and reused for every input."""
        explanation = self.explanation.format(success=self.success, failure=self.failure) if labelled else ""
        system = self.system.format(choices=_list_choices(tuple(about.choices)), explanation=explanation)
        turns = []
        if self.layout in _CHAT_LAYOUTS:
            # In a chat, a user's turn has the previous attempt's label where other layouts have the whole memory.
            memory_text = self.empty
            for attempt in self._visible_attempts(memory, about.scale, labelled):
                user_turn = self._write_question(memory_text, attempt.input, about.choices, topic)
                turns.append((user_turn, self._write_attempt(attempt, topic, about.scale)))
                memory_text = self._write_label(attempt.reward, about.scale)
        else:
            memory_text = self.render_memory(memory, topic, about.scale)

        def prompt_for(input: Any) -> Prompt:
            user_turn = self._write_question(memory_text, input, about.choices, topic)
            return Prompt(
                system=system,
                text=user_turn,
                turns=tuple(turns),
                opening=self.opening.format(success=self.success, **_case_placeholders(self.opening, input, topic)),
                shared_prefix_length=user_turn.find(memory_text) + len(memory_text) if memory_text in user_turn else 0,
                input=input,
                memory=tuple(memory),
                answer_only=self.layout == "examples",
            )

        return prompt_for

    def render_memory(self, memory: Attempts, topic: Topic = to_text, scale: Scale = Scale()) -> str:  # noqa: B008
        """Return the memory alone as one text, without the system message or the case."""
        memory = self._visible_attempts(memory, scale)
        if self.layout in ("apart", "successes"):
            lines = self._write_under_headings(memory, topic, scale)
        elif self.layout in _CHAT_LAYOUTS:
            lines = [self._write_exchange(attempt, topic, scale) for attempt in memory]
        elif self.layout == "tally":
            lines = [self._write_attempt(merged, topic, scale, count) for merged, count in _tally(memory, topic)]
        else:
            lines = [self._write_attempt(attempt, topic, scale) for attempt in memory]
        if not lines:
            return self.empty
        return self.memory.format(attempts="\n".join(lines))

    def _visible_attempts(self, memory: Attempts, scale: Scale, labelled: bool = False) -> Attempts:
        """Return the attempts that this layout shows.

        A layout that hides failures also hides the unrated attempts of a `labelled` memory, where they would look like
        successes.
        """
        if not self.hides_failures:
            return memory
        return [
            attempt
            for attempt in memory
            if scale.succeeded(attempt.reward) or (attempt.reward is None and not labelled)
        ]

    def _write_question(self, memory_text: str, input: Any, choices: Sequence[str], topic: Topic) -> str:
        choice_list = ", ".join(map(quote_for_prompt, choices)) if "{choices" in self.question else ""
        case = _case_placeholders(self.question, input, topic)
        return self.question.format(memory=memory_text, choices=choice_list, success=self.success, **case)

    def _write_exchange(self, attempt: Attempt | Entry, topic: Topic, scale: Scale) -> str:
        """Write an attempt of a chat layout as plain text: the user's turn, the model's turn and the label."""
        user_turn = self._write_question("", attempt.input, (), topic)
        model_turn = self._write_attempt(attempt, topic, scale)
        return f"{user_turn}\n{model_turn}\n{self._write_label(attempt.reward, scale).strip()}"

    def _write_under_headings(self, memory: Attempts, topic: Topic, scale: Scale) -> list[str]:
        """Write the unrated attempts first, and then a list for each reward under its label, the best reward first."""
        lines = [self._write_attempt(attempt, topic, scale) for attempt in memory if attempt.reward is None]
        rewards = {attempt.reward for attempt in memory if attempt.reward is not None}
        for reward in sorted(rewards, key=scale.to_grade, reverse=True):
            lines.append(self._write_label(reward, scale))
            lines += [self._write_attempt(attempt, topic, scale) for attempt in memory if attempt.reward == reward]
        return lines

    def _write_attempt(self, attempt: Attempt | Entry, topic: Topic, scale: Scale, count: int = 1) -> str:
        pattern = self.unlabelled if attempt.reward is None and self.unlabelled else self.attempt
        output = quote_for_prompt(attempt.output, ONE_CLAUSE if self.layout == "sentences" else _SAFE_IN_A_LINE)
        label = self._write_label(attempt.reward, scale)
        case = _case_placeholders(pattern, attempt.input, topic)
        return pattern.format(output=output, label=label, count=count, **case)

    def _write_label(self, reward: float | None, scale: Scale) -> str:
        if reward is None:
            return ""
        grade = scale.to_grade(reward)
        is_best_or_worst = grade in (0, 1)
        uses_words = (self.success, self.failure) != (Template.success, Template.failure)
        if is_best_or_worst and uses_words:
            shown = self.success if grade == 1 else self.failure
        elif not is_best_or_worst and self.partial:
            shown = self.partial.format(percent=tidy_number(round(100 * grade, 2)), reward=reward)
        else:
            shown = str(int(reward) if reward in (0, 1) else reward)  # True and 1.0 are both shown as 1
        return self.label.format(reward=shown)

    def _placeholders_in(self, part: str) -> set[str]:
        try:
            return {name for _, name, _, _ in Formatter().parse(getattr(self, part)) if name is not None}
        except ValueError as error:
            raise BadInput(
                f"The template's {part} has a stray brace ({error}). To show a brace, double it: {{{{ or }}}}."
            ) from None


@lru_cache(maxsize=64)
def _list_choices(choices: tuple[str, ...]) -> str:
    """Join the choices with commas. A choice that contains a comma is quoted."""
    return ", ".join(
        json.dumps(choice, ensure_ascii=False) if "," in choice else quote_for_prompt(choice) for choice in choices
    )


def _case_placeholders(pattern: str, input: Any, topic: Topic) -> dict[str, str]:
    """Return the values of {input} and {topic}. Each is computed only if `pattern` uses it."""
    values = {}
    if "{input" in pattern:
        values["input"] = quote_for_prompt(input)
    if "{topic" in pattern:
        values["topic"] = quote_for_prompt(topic(input), _ONE_OR_TWO_WORDS)
    return values


def _tally(memory: Attempts, topic: Topic) -> list[tuple[Attempt | Entry, int]]:
    """Merge the attempts that have the same topic and output. Unrated attempts are merged apart from rated ones.

    Each result is one attempt that carries the mean reward, and the number of attempts that it stands for.
    """
    by_topic: dict[str, dict[tuple[str, bool], list[Attempt | Entry]]] = defaultdict(lambda: defaultdict(list))
    for attempt in memory:
        by_topic[topic(attempt.input)][to_text(attempt.output), attempt.reward is None].append(attempt)
    tallies = []
    for by_output in by_topic.values():
        for tries in by_output.values():
            rewards = [attempt.reward for attempt in tries if attempt.reward is not None]
            mean = tidy_number(float(f"{fmean(rewards):.4g}")) if rewards else None
            merged = tries[0].relabelled(mean) if len(tries) > 1 else tries[0]
            tallies.append((merged, len(tries)))
    return tallies


def _format_for_task(name: str, about: About) -> Template:
    if name not in FORMAT_BUILDERS:
        raise BadInput(f"Unknown format {name!r}. Choose from {', '.join(FORMAT_BUILDERS)}.")
    return Template(**FORMAT_BUILDERS[name](about), name=name)


# These are the built-in formats, worded for the routing task. `template_for` rewords one for another task.
FORMATS = {name: _format_for_task(name, Routing().about) for name in FORMAT_BUILDERS}


def template_for(about: About, given: Template | str | None = None) -> Template:
    """Return the template to use on a task, given a `Template`, a format's name, or None for the default format.

    Parts that the user has changed are kept. All other parts are reworded with the task's nouns and reward scale.
    """
    if given is None:
        return _format_for_task(DEFAULT_FORMAT, about)
    if isinstance(given, str):
        return _format_for_task(given, about)
    if not isinstance(given, Template):
        raise BadInput(f"A template must be a Template or the name of a format, not {given!r}.")
    format_name = given.name if given.name in FORMAT_BUILDERS else DEFAULT_FORMAT
    built_in_parts = asdict(FORMATS[format_name])
    changes = {part: wording for part, wording in asdict(given).items() if wording != built_in_parts[part]}
    unedited = _format_for_task(format_name, about)
    template = replace(unedited, **changes)
    if template == unedited:
        return replace(template, name=given.name or DEFAULT_FORMAT)
    if given.name == format_name:
        return replace(template, name=f"{format_name}, edited")
    return template


# A text that matches one of these three patterns needs no quotes. Which one applies depends on where the text stands.
_SAFE_IN_A_LINE = re.compile(r"[\w ,.?!'’/&()+#%$£€@*;-]+")
ONE_CLAUSE = re.compile(r"[\w ,'’/&()+#%$£€@*-]+[.?!]?")  # for an output in a sentence, which mustn't start another
_ONE_OR_TWO_WORDS = re.compile(r"\w+( \w+)?")  # for a topic, which must clearly be one thing
# These are escaped even inside quotes: the field separator, line breaks that JSON leaves alone, and the first character
# of a chat control token such as <|im_end|> or [INST].
_PROMPT_SYNTAX = re.compile(r"[|\x85\u2028\u2029]|<(?=[^\s<>]{1,40}>)|\[(?=/?[A-Z_]{4,}\])")


def quote_for_prompt(value: Any, safe: re.Pattern[str] = _SAFE_IN_A_LINE) -> str:
    """Write a user's value on one line, so that it can't be mistaken for an attempt, a label or a turn of the chat.

    A text that matches `safe` is returned as it is. Any other is written as a JSON string.
    """
    value_text = to_text(value)
    if safe.fullmatch(value_text):
        return value_text
    json_string = json.dumps(value_text, ensure_ascii=False)
    return _PROMPT_SYNTAX.sub(lambda match: f"\\u{ord(match[0]):04x}", json_string)
