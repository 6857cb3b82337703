"""This module lists the memories that `find_memory` tries, and the no-memory baselines that they must beat."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..errors import BadInput
from ..memory import NOTHING, Memory
from ..memory.embedding import Embed, Embedder, embedder_for
from ..models.base import Model
from ..prompts import DEFAULT_FORMAT, template_for
from ..storage.manifest import Candidate
from ..task import About
from .search_loop import NEEDS_PREFILL
from .vote_baseline import VOTE_SIZE

# Of two candidates with the same accuracy the earlier wins, so each list starts with the preferred value.
SIZES = (8, 16, 4, 2, 1)
VOTE_SIZES = (VOTE_SIZE, 4)
TRUSTS = (1, 0.3, 3)  # how much the agent's own answer weighs in a vote
SIZE_OF_RECENT_AND_RANDOM = 16


def plain_format(takes_prompt: bool) -> str:
    """Return the format in which small models do best when they are shown only successes, or no memory.

    A function writes its own prompt, so its format stays the default.
    """
    return "examples" if takes_prompt else DEFAULT_FORMAT


def default_memories(embed: Embed | None, takes_prompt: bool, may_vote: bool, some_unrated: bool) -> Iterator[Memory]:
    """Yield the memories that a search tries when the user names none. Some may come twice.

    Args:
        embed: What measures the similarity of two inputs.
        takes_prompt: The agent is a language model, so prompt formats are tried too.
        may_vote: The answers come from a fixed set, so votes are tried too.
        some_unrated: Some attempts have no reward, so leaving those out is tried too.
    """
    similar = Memory(embed=embed)
    plain = plain_format(takes_prompt)
    keep_rated = "rated" if some_unrated else "all"
    for size in SIZES:
        yield replace(similar, size=size)
        yield replace(similar, size=size, keep=keep_rated)
        yield replace(similar, size=size, keep="successes", format=plain)
        # A model learns little from attempts with no rewards, but a function may use their other fields.
        if size == similar.size or not takes_prompt:
            yield replace(similar, size=size, keep="unlabelled")
    if may_vote:
        for size in VOTE_SIZES:
            for trust in TRUSTS:
                yield replace(similar, size=size, format=plain, use="vote", trust=trust)
    if takes_prompt:
        for format_name in (DEFAULT_FORMAT, "successes", "chat"):
            yield replace(similar, keep="successes", format=format_name)
        for format_name in ("words", "apart", "tally", "chat", "lesson"):
            yield replace(similar, keep=keep_rated, format=format_name)
    for pick in ("recent", "random"):  # these seldom win, so each is tried at one size only
        yield Memory(keep_rated, pick, SIZE_OF_RECENT_AND_RANDOM)
        yield Memory("successes", pick, SIZE_OF_RECENT_AND_RANDOM, format=plain)


def candidates_with_baselines(memories: Iterable[Memory], model: Model, about: About) -> dict[str, Candidate]:
    """Return a Candidate for each memory, by name, followed by the no-memory baselines.

    Formats word the prompt differently even when the memory is empty, so there is a baseline for each such prompt.
    """
    by_name = _memories_by_name(memories, model)
    candidates = {name: Candidate(memory) for name, memory in by_name.items()}
    baseline_prompts = set()
    for memory in (NOTHING, *by_name.values()):
        template = template_for(about, memory.format)
        if template.opening and not model.continues_prefill:
            candidates[repr(memory)].skipped = NEEDS_PREFILL
            continue
        empty_prompt = template.prompt_builder(about, [], labelled=False)("a case")
        if empty_prompt not in baseline_prompts:
            baseline_prompts.add(empty_prompt)
            baseline = replace(NOTHING, format=memory.format)
            candidates[repr(baseline)] = Candidate(baseline, baseline=True)
    return candidates


def _memories_by_name(memories: Iterable[Memory], model: Model) -> dict[str, Memory]:
    """Name each memory by its repr, dropping duplicates and any that keeps nothing."""
    by_name: dict[str, Memory] = {}
    for memory in memories:
        if memory.format != DEFAULT_FORMAT and not model.takes_prompt:
            raise BadInput(
                f"{model.name} writes its own prompt, so the format of {memory!r} would never reach it. Leave out "
                "format=."
            )
        if memory.keep == "nothing":
            continue
        if by_name.setdefault(repr(memory), memory) != memory:
            raise BadInput(f"Two memories are both called {memory!r}. Give their embed functions different names.")
    return by_name


class SharedEmbedders:
    """SharedEmbedders gives all memories with the same `embed` one Embedder, so that each text is embedded once."""

    def __init__(self) -> None:
        self._embedders: list[tuple[Embed, Embedder]] = []  # a list, since a user's `embed` may be unhashable

    def attach(self, memory: Memory) -> Memory:
        """Return the memory with its `embed` replaced by the shared Embedder."""
        if memory.embed is None:
            return memory
        for embed, embedder in self._embedders:
            if embed == memory.embed:
                return replace(memory, embed=embedder)
        embedder = embedder_for(memory.embed)
        self._embedders.append((memory.embed, embedder))
        return replace(memory, embed=embedder)
