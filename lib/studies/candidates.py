"""The memories that a search tries."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..errors import BadInput
from ..memory import NOTHING, Memory
from ..memory.embedding import Embed, Embedder, embedder_for
from ..models.base import Model
from ..prompts import DEFAULT, template_for
from ..storage.manifest import Candidate
from ..task import About
from .contest import NO_OPENING
from .learn import VOTERS

SIZES = (8, 16, 4, 2, 1)  # the earlier candidate wins a tie
TRUSTS = (1, 0.3, 3)
PLAIN = "examples"  # the format in which a small model does best, with successes and with no memory at all


def usual_memories(embed: Embed | None, takes_prompt: bool, may_vote: bool, some_unrated: bool) -> Iterator[Memory]:
    similar, plain = Memory(embed=embed), PLAIN if takes_prompt else DEFAULT
    rated = "rated" if some_unrated else "all"
    for size in SIZES:
        yield replace(similar, size=size)
        yield replace(similar, size=size, keep=rated)
        yield replace(similar, size=size, keep="successes", format=plain)
        if size == similar.size or not takes_prompt:  # a function may read more in an attempt than its reward
            yield replace(similar, size=size, keep="unlabelled")
    for size in (VOTERS, 4) if may_vote else ():
        yield from (replace(similar, size=size, format=plain, use="vote", trust=trust) for trust in TRUSTS)
    if takes_prompt:
        yield from (replace(similar, keep="successes", format=name) for name in (DEFAULT, "successes", "chat"))
        yield from (replace(similar, keep=rated, format=name) for name in ("words", "apart", "tally", "chat", "lesson"))
    # These seldom win, so each is tried at one size.
    for pick in ("recent", "random"):
        yield Memory(rated, pick, 16)
        yield Memory("successes", pick, 16, format=plain)


def candidates_of(memories: Iterable[Memory], model: Model, about: About) -> dict[str, Candidate]:
    """Names each memory, and adds the baselines: every different prompt that their formats have with no memory."""
    named: dict[str, Memory] = {}
    for memory in memories:
        if memory.format != DEFAULT and not model.speaks:
            raise BadInput(f"{model.name} writes its own prompt, so the format of {memory!r} would never reach it.")
        if memory.keep != "nothing" and named.setdefault(repr(memory), memory) != memory:
            raise BadInput(f"Two candidates are both written {memory!r}. Give their embed functions different names.")
    candidates, prompts = {name: Candidate(memory) for name, memory in named.items()}, set()
    for memory in (NOTHING, *named.values()):
        template = template_for(about, memory.format)
        if template.opening and not model.opens_replies:
            candidates[repr(memory)].skipped = NO_OPENING
        elif (prompt := template.prompter(about, [], labelled=False)("a case")) not in prompts:
            prompts.add(prompt)
            baseline = replace(NOTHING, format=memory.format)
            candidates[repr(baseline)] = Candidate(baseline, baseline=True)
    return candidates


class SharedEmbedders:
    """Gives all memories with the same `embed` one Embedder, so that a search embeds each text once."""

    def __init__(self) -> None:
        self._known: list[tuple[Embed, Embedder]] = []

    def __call__(self, memory: Memory) -> Memory:
        if memory.embed is None:
            return memory
        embedder = next((known for given, known in self._known if given == memory.embed), None)
        if embedder is None:
            self._known.append((memory.embed, embedder := embedder_for(memory.embed)))
        return replace(memory, embed=embedder)
