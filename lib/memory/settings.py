"""The settings of a memory."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, cast

from ..errors import BadInput
from ..plain import whole
from ..prompts import DEFAULT, Template, template_for
from ..task import About
from .embedding import Embed, Embedder, name_of
from .file_store import FileStore
from .store import Past, Store

KEEP = ("all", "rated", "successes", "unlabelled", "nothing")
PICK = ("similar", "contrasting", "recent", "random")
USE = ("prompt", "vote")
LARGEST = 10_000


@dataclass(frozen=True)
class Memory:
    """Says which attempts are kept, which `size` of them are picked for a case, and how they are used.

    `embed` is None to compare texts by their words, a Hugging Face model's name, or a function from a list of texts to
    an array. In a vote, `trust` multiplies the weight of the agent's own answer. docs/memory.md explains each setting.
    """

    keep: str = "all"
    pick: str = "similar"
    size: int = 8
    embed: Embed | None = field(default=None, hash=False)
    format: str | Template = DEFAULT
    use: str = "prompt"
    trust: float = 1

    def __post_init__(self) -> None:
        for name, value, allowed in (("keep", self.keep, KEEP), ("pick", self.pick, PICK), ("use", self.use, USE)):
            if value not in allowed:
                raise BadInput(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
        if not (self.embed is None or isinstance(self.embed, str) or callable(self.embed)):
            raise BadInput(f"embed must be None, a model's name or a function, not a {type(self.embed).__name__}.")
        if not (isinstance(self.trust, int | float) and 0 <= self.trust < math.inf):
            raise BadInput(f"trust must be a number, 0 or more, not {self.trust!r}.")
        if self.trust != 1 and not self.votes:
            raise BadInput('trust weighs the agent\'s own answer in a vote, so it needs use="vote".')
        object.__setattr__(self, "size", whole("A memory's size", self.size, 1, LARGEST))
        template = template_for(About(""), self.format)
        if template.hides_failures and self.keep in ("all", "rated") and not self.votes:
            # Otherwise failures would take up places, and then be left out of the prompt.
            object.__setattr__(self, "keep", "successes")

    @property
    def votes(self) -> bool:
        return self.use == "vote"

    @property
    def shows_rewards(self) -> bool:
        return self.keep not in ("unlabelled", "nothing") and not self.votes

    @property
    def compares_texts(self) -> bool:
        return self.keep != "nothing" and (self.votes or self.pick in ("similar", "contrasting"))

    def store(
        self,
        past: Iterable[Past] = (),
        scale: Sequence[Any] = (0, 1),
        nouns: tuple[str, str] = ("input", "output"),
        *,
        choices: Iterable[Any] = (),
        rewards: Mapping[str, float] | None = None,
        path: str | os.PathLike[str] | None = None,
    ) -> Store[Past]:
        """Makes a store that holds these attempts: in this process, or in a new file at `path`, for `open_store`.

        `scale` is the worst and the best reward, such as (1, 5) or ("fail", "pass"), and `rewards` gives the number for
        any further word. `choices` are the possible answers. `nouns` are what a prompt calls a case and an answer.
        """
        store: Store[Past] = Store(self, scale, nouns, choices, rewards)
        if path is not None:
            return cast(Store[Past], FileStore.create(store, past, path))
        store.extend(past)
        return store

    def as_data(self) -> dict[str, Any]:
        """Gives the settings as JSON can hold them. Of an embedding function, only the name is kept."""
        embed = self.embed
        if isinstance(embed, Embedder) and embed.given is not None:
            embed = embed.given
        return {
            "keep": self.keep,
            "pick": self.pick,
            "size": self.size,
            "embed": embed if isinstance(embed, str | None) else {"function": name_of(embed)},
            "format": self.format if isinstance(self.format, str) else asdict(self.format),
            "use": self.use,
            "trust": float(self.trust),
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Memory":
        """Undoes `as_data`. An embedding function comes back as a name that can't be called."""
        settings = dict(data)
        if isinstance(settings.get("embed"), Mapping):
            settings["embed"] = Embedder(None, settings["embed"]["function"])
        if isinstance(settings.get("format"), Mapping):
            settings["format"] = Template(**settings["format"])
        return cls(**settings)

    def __repr__(self) -> str:
        parts = [f"keep={self.keep!r}", f"pick={self.pick!r}", f"size={self.size}"]
        if embed := self.as_data()["embed"]:
            parts.append(f"embed={embed!r}" if isinstance(embed, str) else f"embed={embed['function']}")
        if self.format != DEFAULT:
            parts.append(f"format={self.format!r}")
        if self.votes:
            parts.append("use='vote'")
        if self.trust != 1:
            parts.append(f"trust={self.trust:g}")
        return f"Memory({', '.join(parts)})"


NOTHING = Memory(keep="nothing")
