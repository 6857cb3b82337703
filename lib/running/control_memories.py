"""This module builds the altered memories that the controls show to an agent.

Each step of a control names one kind of memory:

- "true" is the test's own memory, "flipped" has its reward labels flipped, and "empty" has no attempts.
- "shifted" replaces every output with another one, and flips the labels.
- "renewed" replaces every output with yet another one, and keeps the true labels.
- Any other name is one of the user's own fields of an attempt. Every value of that field is replaced with another.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from ..conditions import flipped
from ..conversions import to_text
from ..pipeline import PreparedCase
from ..task import Entry, Task

MemoryChange = Callable[[list[Entry]], list[Entry]]


def memory_change(kind: str, probes: Sequence[PreparedCase], task: Task) -> MemoryChange:
    """Return the function that turns the memory of any of these questions into this kind of memory."""

    def flip(memory: list[Entry]) -> list[Entry]:
        return flipped(memory, task, Random())  # flipping uses no randomness

    if kind == "true":
        return lambda memory: memory
    if kind == "flipped":
        return flip
    if kind == "empty":
        return lambda memory: []
    if kind == "shifted":
        replace_outputs = _rotate_outputs(_distinct_outputs(probes), steps=1)
        return lambda memory: flip(replace_outputs(memory))
    if kind == "renewed":
        return _renew_attempts(_distinct_outputs(probes))
    return _rotate_field(kind, _all_entries(probes))


def _all_entries(probes: Sequence[PreparedCase]) -> list[Entry]:
    """Return each attempt that any of the questions is given, once. Many questions may share one long history."""
    memories = {id(memory): memory for probe in probes for memory in (probe.whole_history, probe.memory)}
    entries = {id(entry): entry for memory in memories.values() for entry in memory}
    return list(entries.values())


def _distinct_outputs(probes: Sequence[PreparedCase]) -> list[Any]:
    """Return the different outputs in the questions' memories, in a fixed random order."""
    outputs = {to_text(entry.output): entry.output for entry in _all_entries(probes)}
    if len(outputs) < 2:  # add the right answers, because the agent may reject an output that is made up
        outputs |= {to_text(probe.case.answer): probe.case.answer for probe in probes if probe.case.answer is not None}
    # In their original order, outputs that are all different would only move to a neighbour in the same memory.
    return Random("shift").sample(list(outputs.values()), len(outputs))


def _rotate_outputs(outputs: list[Any], steps: int) -> MemoryChange:
    """Return a change that replaces each output with the one `steps` further on in the list."""
    replacements = _rotation(outputs, steps)
    if len(outputs) == 1:  # there is no other output to use
        replacements = dict.fromkeys(replacements, "?")
    return lambda memory: [_with_field(entry, "output", replacements[to_text(entry.output)]) for entry in memory]


def _renew_attempts(outputs: list[Any]) -> MemoryChange:
    """Return a change whose attempts differ from both the test's and the shifted ones, so that no cache has them."""
    if len(outputs) > 2:
        return _rotate_outputs(outputs, steps=2)
    # There is no third output, so the shifted outputs are used again, with a space added to each input.
    replace_outputs = _rotate_outputs(outputs, steps=1)
    return lambda memory: [_with_trailing_space(entry) for entry in replace_outputs(memory)]


def _rotate_field(field: str, entries: list[Entry]) -> MemoryChange:
    """Return a change that replaces each value of one of the user's fields with a different value of that field.

    A plain shuffle would leave some values in place, and one may be enough for an agent that finds the answer there.
    """

    def value_of(entry: Entry) -> Any:
        return getattr(entry.original, field, None)

    values = list({to_text(value): value for value in map(value_of, entries)}.values())
    Random(field).shuffle(values)
    replacements = _rotation(values, steps=1)
    return lambda memory: [_with_field(entry, field, replacements[to_text(value_of(entry))]) for entry in memory]


def _rotation(values: list[Any], steps: int) -> dict[str, Any]:
    """Map the text of each value to the value `steps` further on, wrapping round at the end of the list."""
    return dict(zip(map(to_text, values), values[steps:] + values[:steps], strict=True))


def _with_trailing_space(entry: Entry) -> Entry:
    if not isinstance(entry.input, str):
        return entry
    spaced = f"{entry.input} "
    return _with_field(entry, "input", spaced)._replace(case=replace(entry.case, input=spaced))


def _with_field(entry: Entry, field: str, value: Any) -> Entry:
    """Return a copy of the entry in which one field of the attempt has a new value."""
    original = entry.original or entry.attempt()
    attempt = original.relabelled(original.reward)  # this makes a copy of the user's own class
    setattr(attempt, field, value)
    return Entry(entry.case, attempt.output, entry.reward, attempt)
