"""The template through which a language model sees a memory and a question. docs/formats.md explains its parts."""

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

from .errors import BadInput
from .formats import DEFAULT as DEFAULT
from .formats import WRITERS
from .plain import digest, text
from .routing import Routing
from .task import About, Attempt, Entry, Scale, Task, tidy_number

LAYOUTS = ("", "sentences", "apart", "successes", "tally", "turns", "examples")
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

Topic = Callable[[Any], str]
Attempts = Sequence[Attempt | Entry]


class Prompt(NamedTuple):
    """What a template makes of a question."""

    system: str
    text: str  # the last user turn
    turns: tuple[tuple[str, str], ...] = ()  # earlier exchanges, as (user, assistant)
    opening: str = ""  # begins the reply
    shared: int = 0  # how many characters of `text` every question about this memory starts with
    input: Any = None  # these two are what a simulated model reads in place of the text
    memory: tuple[Attempt | Entry, ...] = ()
    bare: bool = False  # the reply is to be the answer alone, so no words of ours should begin it

    @property
    def messages(self) -> list[dict[str, str]]:
        """As a chat API takes it. If the format begins the reply, the last message is that beginning."""
        said = [words for turn in self.turns for words in turn] + [self.text] + ([self.opening] if self.opening else [])
        turns = [{"role": "assistant" if i % 2 else "user", "content": words} for i, words in enumerate(said)]
        return [{"role": "system", "content": self.system}, *turns]

    @property
    def transcript(self) -> str:
        """All but the system text, as it is saved."""
        earlier = "".join(f"{user}\n\n[assistant]\n{assistant}\n\n[user]\n" for user, assistant in self.turns)
        return earlier + self.text + (f"\n\n[assistant]\n{self.opening}" if self.opening else "")


@dataclass(frozen=True)
class Template:
    """Change any part: `Template(success="correct", failure="wrong")`.

    It is only ever given inputs, and attempts with the rewards that a condition shows, so it can reveal no more.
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
    # The input comes last, so that all questions about one memory share every token before it.
    question: str = (
        "{memory}\n\nName the route for the next order. Answer with one word: {choices}.\nOrder: {input} | Route:"
    )
    success: str = "1"
    failure: str = "0"
    opening: str = ""  # begins the reply, where the model allows that
    partial: str = ""  # a reward between the worst and the best; by default its number
    unlabelled: str = ""  # an attempt whose reward is hidden; by default `attempt` with an empty label
    layout: str = ""  # one of LAYOUTS; by default a line an attempt
    name: str = field(default="", compare=False)  # for figures and tables; no part of the hash

    def __post_init__(self) -> None:
        for part, value in asdict(self).items():
            if not isinstance(value, str):
                raise BadInput(f"The template's {part} must be text, not {value!r}.")
        for part, allowed in _PLACEHOLDERS.items():
            if unknown := self._placeholders(part) - allowed:
                raise BadInput(f"The template's {part} uses {sorted(unknown)}, but can only use {sorted(allowed)}.")
        if not self._placeholders("question") & {"input", "topic"}:
            raise BadInput(
                "The template's question must hold {input} or {topic}, or the model would never see the case."
            )
        if self.layout not in LAYOUTS:
            raise BadInput(f"Unknown layout {self.layout!r}. Leave it empty, or choose from {', '.join(LAYOUTS[1:])}.")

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
    def parts(self) -> dict[str, str]:
        """All that decides a prompt. A part from `opening` on counts only where it is set, so it splits no series."""
        parts = [part for part in asdict(self).items() if part[0] != "name"]
        return dict(parts[:9]) | {name: words for name, words in parts[9:] if words}

    @property
    def hash(self) -> str:
        return digest(self.parts, 12)

    @property
    def cues(self) -> tuple[str, ...]:
        """What the question calls the answer, where it ends in the likes of "Route:"."""
        return tuple(re.findall(r"(\w[\w ]*):\s*\Z", self.question))

    @property
    def hides_failures(self) -> bool:
        """Rewards then act through what is left out, and the model need not read them."""
        return self.layout in ("successes", "examples")

    def render(self, task: Task, memory: Attempts, input: Any, labelled: bool = True) -> Prompt:
        """One prompt, as a run on this task would send it."""
        return template_for(task.about, self).prompter(task.about, memory, labelled, task.topic)(input)

    def prompter(self, about: About, memory: Attempts, labelled: bool, topic: Topic = text) -> Callable[[Any], Prompt]:
        """From an input to its prompt. The memory is written out once, for all questions about it."""
        choices, scale = about.choices, about.scale
        explanation = self.explanation.format(success=self.success, failure=self.failure) if labelled else ""
        system, turns = self.system.format(choices=_listed(tuple(choices)), explanation=explanation), []
        if self.layout in ("turns", "examples"):
            listing = self.empty
            for attempt in self._written(memory, scale, labelled):
                asked = self._asked(listing, attempt.input, choices, topic)
                turns.append((asked, self._line(attempt, topic, scale)))
                listing = self._label(attempt.reward, scale)
        else:
            listing = self.listing(memory, topic, scale)

        def prompt_for(input: Any) -> Prompt:
            words = self._asked(listing, input, choices, topic)
            opening = self.opening.format(success=self.success, **_case(self.opening, input, topic))
            shared = words.find(listing) + len(listing) if listing in words else 0
            return Prompt(system, words, tuple(turns), opening, shared, input, tuple(memory), self.layout == "examples")

        return prompt_for

    def listing(self, memory: Attempts, topic: Topic = text, scale: Scale = Scale()) -> str:  # noqa: B008
        memory = self._written(memory, scale)
        if self.layout in ("apart", "successes"):
            lines = self._under_headings(memory, topic, scale)
        elif self.layout in ("turns", "examples"):
            turns = [(self._asked("", a.input, (), topic), self._line(a, topic, scale), a.reward) for a in memory]
            lines = [f"{asked}\n{said}\n{self._label(reward, scale).strip()}" for asked, said, reward in turns]
        elif self.layout == "tally":
            lines = [self._line(mean, topic, scale, count) for mean, count in _tallied(memory, topic)]
        else:
            lines = [self._line(attempt, topic, scale) for attempt in memory]
        return self.memory.format(attempts="\n".join(lines)) if lines else self.empty

    def _written(self, memory: Attempts, scale: Scale, labelled: bool = False) -> Attempts:
        """The attempts that this layout shows. Among `labelled` ones, an unrated example would pass for a success."""
        if not self.hides_failures:
            return memory
        return [a for a in memory if scale.succeeded(a.reward) or (a.reward is None and not labelled)]

    def _asked(self, listing: str, input: Any, choices: Sequence[str], topic: Topic) -> str:
        names = ", ".join(map(quoted, choices)) if "{choices" in self.question else ""
        case = _case(self.question, input, topic)
        return self.question.format(memory=listing, choices=names, success=self.success, **case)

    def _under_headings(self, memory: Attempts, topic: Topic, scale: Scale) -> list[str]:
        """Attempts without a label, then a list for each label, the best first."""
        lines = [self._line(attempt, topic, scale) for attempt in memory if attempt.reward is None]
        for reward in sorted({a.reward for a in memory if a.reward is not None}, key=scale.merit, reverse=True):
            lines.append(self._label(reward, scale))
            lines += [self._line(attempt, topic, scale) for attempt in memory if attempt.reward == reward]
        return lines

    def _line(self, attempt: Attempt | Entry, topic: Topic, scale: Scale, count: int = 1) -> str:
        line = self.unlabelled if attempt.reward is None and self.unlabelled else self.attempt
        output = quoted(attempt.output, ONE_CLAUSE if self.layout == "sentences" else _HARMLESS)
        label = self._label(attempt.reward, scale)
        return line.format(output=output, label=label, count=count, **_case(line, attempt.input, topic))

    def _label(self, reward: float | None, scale: Scale) -> str:
        if reward is None:
            return ""
        merit = scale.merit(reward)
        if merit in (0, 1) and (self.success, self.failure) != (Template.success, Template.failure):
            shown = self.success if merit else self.failure
        elif self.partial and merit not in (0, 1):
            shown = self.partial.format(percent=tidy_number(round(100 * merit, 2)), reward=reward)
        else:
            shown = str(int(reward) if reward in (0, 1) else reward)
        return self.label.format(reward=shown)

    def _placeholders(self, part: str) -> set[str]:
        try:
            return {name for _, name, _, _ in Formatter().parse(getattr(self, part)) if name is not None}
        except ValueError as error:
            raise BadInput(f"The template's {part} has a stray brace; write {{{{ for one ({error}).") from None


@lru_cache(maxsize=64)
def _listed(choices: tuple[str, ...]) -> str:
    return ", ".join(json.dumps(c, ensure_ascii=False) if "," in c else quoted(c) for c in choices)


def _case(part: str, input: Any, topic: Topic) -> dict[str, str]:
    """The case, in the ways that this part names it."""
    names = {"input": quoted(input)} if "{input" in part else {}
    if "{topic" in part:
        names["topic"] = quoted(topic(input), _NAME)
    return names


def _tallied(memory: Attempts, topic: Topic) -> list[tuple[Attempt | Entry, int]]:
    """For each topic and each output tried on it, an attempt with the mean reward, and the number of tries."""
    topics: dict[str, dict[tuple[str, bool], list[Attempt | Entry]]] = defaultdict(lambda: defaultdict(list))
    for attempt in memory:
        topics[topic(attempt.input)][text(attempt.output), attempt.reward is None].append(attempt)
    tallies = []
    for outputs in topics.values():
        for tries in outputs.values():
            rewards = [attempt.reward for attempt in tries if attempt.reward is not None]
            mean = tidy_number(float(f"{fmean(rewards):.4g}")) if rewards else None
            tallies.append((tries[0].relabelled(mean) if len(tries) > 1 else tries[0], len(tries)))
    return tallies


def _fitted(name: str, about: About) -> Template:
    if name not in WRITERS:
        raise BadInput(f"Unknown format {name!r}. Choose from {', '.join(WRITERS)}.")
    return Template(**WRITERS[name](about), name=name)


# In the words of the routing task. A run on another task puts them into its own.
FORMATS = {name: _fitted(name, Routing().about) for name in WRITERS}


def template_for(about: About, given: Template | str | None = None) -> Template:
    """A format in this task's words, but for any part that the user has changed."""
    if given is None or isinstance(given, str):
        return _fitted(DEFAULT if given is None else given, about)
    if not isinstance(given, Template):
        raise BadInput(f"A template must be a Template or the name of a format, not {given!r}.")
    base = given.name if given.name in WRITERS else DEFAULT
    usual, fitted = asdict(FORMATS[base]), _fitted(base, about)
    template = replace(fitted, **{part: words for part, words in asdict(given).items() if words != usual[part]})
    if template == fitted:
        return replace(template, name=given.name or DEFAULT)
    return replace(template, name=f"{base}, edited") if given.name == base else template


_HARMLESS = re.compile(r"[\w ,.?!'’/&()+#%$£€@*;-]+")
# Within a sentence, an answer must not be able to end it, and a case must be plainly one thing.
ONE_CLAUSE = re.compile(r"[\w ,'’/&()+#%$£€@*-]+[.?!]?")
_NAME = re.compile(r"\w+( \w+)?")
# Field separators, line breaks that JSON leaves alone, and the opening of a chat-control token.
_STRUCTURE = re.compile(r"[|\x85\u2028\u2029]|<(?=[^\s<>]{1,40}>)|\[(?=/?[A-Z_]{4,}\])")


def quoted(value: Any, bare: re.Pattern[str] = _HARMLESS) -> str:
    """A user's text on one line, unable to pose as a memory entry, a label or a turn of the chat."""
    words = text(value)
    if bare.fullmatch(words):
        return words
    return _STRUCTURE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(words, ensure_ascii=False))
