"""A run's Memory and Feedback, in words."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ..analysis.series import Series
from ..conditions import PERFECT
from ..memory import Memory
from ..memory.embedding import name_of
from ..prompts import DEFAULT
from ..schema.rows import Info

_KEPT = {
    "all": ("attempt", "attempts"),
    "rated": ("rated attempt", "rated attempts"),
    "successes": ("success", "successes"),
    "unlabelled": ("attempt, without its reward", "attempts, without their rewards"),
}
_PICKED = {"similar": "the {}most similar", "contrasting": "the {}most similar", "recent": "the {}latest"}


def in_words(memory: Memory, briefly: bool = False) -> str:
    """Gives a phrase such as "the 8 most similar successes". Unless `briefly`, it names the embedder too."""
    if memory.keep == "nothing":
        return "no memory"
    one, kept = memory.size == 1, _KEPT["rated" if memory.votes and memory.keep == "all" else memory.keep]
    picked = _PICKED.get(memory.pick, "a random" if one else "{}random").format("" if one else f"{memory.size} ")
    words = f"{picked} {kept[0] if one else kept[1]}"
    if memory.pick == "contrasting":
        words += ", with a success and a failure among them"
    if memory.embed is not None and memory.compares_texts and not briefly:
        words += f" (by {_embedder(memory)})"
    if memory.votes:
        words = f"a vote of {words}"
        words += f", with a trust of {memory.trust:g} in the agent" if memory.trust != 1 else ""
    if (format := _format(memory)) != DEFAULT and not (memory.votes and briefly):
        words += f", {'asking' if memory.votes else 'written'} in the {format} format"
    return words


def in_methods(series: Series) -> Iterator[str]:
    memory, feedback = series.info.memory, series.info.feedback
    if memory:
        plain = replace(memory, format=DEFAULT)  # the methods describe the format themselves
        by = ", by the TF-IDF cosine of their words" if memory.embed is None and memory.compares_texts else ""
        if memory.votes:
            yield f"the agent answered with no memory, and its answer was corrected by {in_words(plain)}{by}."
        else:
            yield f"each case was shown {in_words(plain)}{by}."
    if feedback != PERFECT:
        rated, wrong = feedback.rated, feedback.wrong
        yield f"feedback was simulated: {rated:.0%} of attempts got a reward, and {wrong:.0%} of rewards were wrong."


def in_settings(series: Series) -> dict[str, Any]:
    setup = series.info.headers[-1].setup
    return {name: setup.get(name) for name in ("memory", "feedback")}


def in_a_caption(info: Info) -> str:
    parts = [in_words(info.memory)] if info.memory else []
    if info.feedback != PERFECT:
        parts.append(f"{info.feedback.rated:.0%} of attempts rated, {info.feedback.wrong:.0%} of those wrongly")
    return "; ".join(parts)


def facts(info: Info) -> dict[str, str]:
    """Gives each setting as a few words, by which one series might be told from another."""
    found = {name: f"{name} {share:g}" for name, share in info.feedback.as_data().items() if info.feedback != PERFECT}
    if memory := info.memory:
        found |= {name: f"{name} {getattr(memory, name)}" for name in ("keep", "pick", "size", "use")}
        found |= {"trust": f"trust {memory.trust:g}"} if memory.votes else {}
        found |= {"embed": f"embed {_embedder(memory)}"} if memory.embed is not None else {}
    return found


def _embedder(memory: Memory) -> str:
    return PurePath(name_of(memory.embed or "")).name


def _format(memory: Memory) -> str:
    return memory.format if isinstance(memory.format, str) else memory.format.name or "own"
