"""This module describes a run's `Memory` and `Feedback` in words."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ..analysis.series import Series
from ..conditions import PERFECT_FEEDBACK, Feedback
from ..memory import Memory
from ..memory.embedding import embedder_name
from ..prompts import DEFAULT_FORMAT
from ..schema.rows import SeriesInfo

# For each value of `Memory.keep`: what one kept attempt is called, and what several are called.
_ATTEMPT_NOUNS = {
    "all": ("past attempt", "past attempts"),
    "rated": ("rated attempt", "rated attempts"),
    "successes": ("past success", "past successes"),
    "unlabelled": ("past attempt, without its reward", "past attempts, without their rewards"),
}
_PICK_ADJECTIVES = {"similar": "most similar", "contrasting": "most similar", "recent": "latest"}

# These short phrases tell apart two runs whose memories differ in one setting.
_KEEP_PHRASES = {
    "all": "all attempts kept",
    "rated": "rated attempts kept",
    "successes": "only successes kept",
    "unlabelled": "rewards left out",
    "nothing": "no memory",
}
_PICK_PHRASES = {
    "similar": "most similar attempts",
    "contrasting": "similar successes and failures",
    "recent": "latest attempts",
    "random": "random attempts",
}


def describe_memory(memory: Memory, briefly: bool = False) -> str:
    """Describe any memory by a phrase such as "the 8 most similar past attempts".

    With `briefly`, the phrase leaves out the embedding model, and the prompt format of a memory that votes.
    """
    if memory.keep == "nothing":
        return "no memory"
    words = _picked_attempts(memory)
    if memory.pick == "contrasting":
        words += ", with a success and a failure among them"
    if memory.embed is not None and memory.compares_texts and not briefly:
        words += f" (similarity by {_embedder_name(memory)})"
    if memory.votes:
        words = f"a vote of {words}"
        if memory.trust != 1:
            words += f", with the agent's own answer weighted by {memory.trust:g}"

    format_name = _format_name(memory)
    if format_name == DEFAULT_FORMAT:
        return words
    if not memory.votes:
        return f"{words}, written in the {format_name} format"
    return words if briefly else f"{words}, after asking the model in the {format_name} format"


def describe_for_methods(series: Series) -> Iterator[str]:
    """Yield sentences on the memory and the feedback for a paper's methods. They begin in lower case."""
    memory, feedback = series.info.memory, series.info.feedback
    if memory:
        words = describe_memory(replace(memory, format=DEFAULT_FORMAT))  # the methods describe the format elsewhere
        if memory.embed is None and memory.compares_texts:
            words += " (similarity was the TF-IDF cosine of their words)"
        if memory.votes:
            yield f"the agent answered with no memory, and its answer was then confirmed or overruled by {words}."
        else:
            yield f"each case was shown {words}."
        if memory.keep != "nothing" and series.last_block():
            yield "early in a loop, there were fewer attempts to pick from than the memory could hold."
    if feedback != PERFECT_FEEDBACK:
        yield (
            f"feedback was simulated: {feedback.rated:.0%} of attempts got a reward, "
            f"and {feedback.wrong:.0%} of rewards were wrong."
        )


def memory_settings(series: Series) -> dict[str, Any]:
    """Return the settings of the memory and the feedback, for an export's settings.json."""
    setup = series.info.headers[-1].setup
    return {name: setup.get(name) for name in ("memory", "feedback")}


def describe_for_caption(info: SeriesInfo) -> str:
    """Describe the memory and the feedback for a figure's caption. The text is empty if the run chose neither."""
    parts = []
    if info.memory:
        parts.append(describe_memory(info.memory))
    if info.feedback != PERFECT_FEEDBACK:
        parts.append(", ".join(_feedback_phrases(info.feedback).values()))
    return "; ".join(parts)


def setting_phrases(info: SeriesInfo) -> dict[str, str]:
    """Return a short phrase for each setting of the memory and the feedback, by the setting's name."""
    phrases: dict[str, str] = {}
    if info.feedback != PERFECT_FEEDBACK:
        phrases |= _feedback_phrases(info.feedback)
    if memory := info.memory:
        phrases["keep"] = _KEEP_PHRASES[memory.keep]
        phrases["pick"] = _PICK_PHRASES[memory.pick]
        phrases["size"] = f"memory of {memory.size}"
        phrases["use"] = "used in a vote" if memory.votes else "shown in the prompt"
        if memory.votes:
            phrases["trust"] = f"own answer weighted by {memory.trust:g}"
        if memory.embed is not None:
            phrases["embed"] = f"similarity by {_embedder_name(memory)}"
    return phrases


def _picked_attempts(memory: Memory) -> str:
    """Say which attempts are picked, as in "the 3 latest successes" or "a random past attempt"."""
    keep = memory.keep
    if memory.votes and keep == "all":
        keep = "rated"  # an unrated attempt has no vote
    singular, plural = _ATTEMPT_NOUNS[keep]
    if memory.pick == "random":
        return f"a random {singular}" if memory.size == 1 else f"{memory.size} random {plural}"
    adjective = _PICK_ADJECTIVES[memory.pick]
    if memory.pick == "recent":  # "latest" already says that they are past
        singular, plural = singular.removeprefix("past "), plural.removeprefix("past ")
    return f"the {adjective} {singular}" if memory.size == 1 else f"the {memory.size} {adjective} {plural}"


def _feedback_phrases(feedback: Feedback) -> dict[str, str]:
    return {
        "rated": f"{100 * feedback.rated:g}% of attempts rated",
        "wrong": f"{100 * feedback.wrong:g}% of ratings wrong",
    }


def _embedder_name(memory: Memory) -> str:
    return PurePath(embedder_name(memory.embed or "")).name


def _format_name(memory: Memory) -> str:
    if isinstance(memory.format, str):
        return memory.format
    return memory.format.name or "custom"
