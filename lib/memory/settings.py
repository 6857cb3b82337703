"""This module holds and checks the settings of a memory. The docstring of `Memory` explains each setting."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from ..conversions import check_whole_number
from ..errors import BadInput
from ..prompts import DEFAULT_FORMAT, Template, template_for
from ..task import About
from .embedding import Embed, Embedder, embedder_name

KEEP = ("all", "rated", "successes", "unlabelled", "nothing")
PICK = ("similar", "contrasting", "recent", "random")
USE = ("prompt", "vote")
MAX_PICKED = 10_000  # the largest `size`


@dataclass(frozen=True)
class MemorySettings:
    """A MemorySettings holds the settings that a store follows. Users create its subclass `Memory`."""

    keep: str = "all"
    pick: str = "similar"
    size: int = 8
    embed: Embed | None = field(default=None, hash=False)  # an embedder may be unhashable
    format: str | Template = DEFAULT_FORMAT
    use: str = "prompt"
    trust: float = 1

    def __post_init__(self) -> None:
        for name, value, allowed in (("keep", self.keep, KEEP), ("pick", self.pick, PICK), ("use", self.use, USE)):
            if value not in allowed:
                raise BadInput(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
        if not (self.embed is None or isinstance(self.embed, str) or callable(self.embed)):
            raise BadInput(f"embed must be None, a model's name or a function, not a {type(self.embed).__name__}.")
        if not (isinstance(self.trust, int | float) and 0 <= self.trust < math.inf):
            raise BadInput(f"trust must be a number of 0 or more, not {self.trust!r}.")
        if self.trust != 1 and not self.votes:
            raise BadInput('trust is the weight of the agent\'s answer in a vote, so it needs use="vote".')
        object.__setattr__(self, "size", check_whole_number("A memory's size", self.size, 1, MAX_PICKED))
        template = template_for(About(""), self.format)
        if template.hides_failures and self.keep in ("all", "rated") and not self.votes:
            # Otherwise failures would be picked, and then be left out of the prompt, making it shorter than `size`.
            object.__setattr__(self, "keep", "successes")

    @property
    def votes(self) -> bool:
        """Return whether the attempts vote on the agent's answer, in which case the agent is shown none of them."""
        return self.use == "vote"

    @property
    def shows_rewards(self) -> bool:
        """Return whether the agent sees any rewards."""
        return self.keep not in ("unlabelled", "nothing") and not self.votes

    @property
    def compares_texts(self) -> bool:
        """Return whether a store needs to compute the similarity between inputs."""
        return self.keep != "nothing" and (self.votes or self.pick in ("similar", "contrasting"))

    @property
    def depends_on_rewards(self) -> bool:
        """Return whether a store needs the rewards in order to keep, pick or vote."""
        return self.keep in ("successes", "rated") or self.pick == "contrasting" or self.votes

    def as_data(self) -> dict[str, Any]:
        """Return the settings as a dict that JSON can hold. An embedding function is reduced to its name."""
        embed = self.embed
        if isinstance(embed, Embedder) and embed.wrapped is not None:
            embed = embed.wrapped
        return {
            "keep": self.keep,
            "pick": self.pick,
            "size": self.size,
            "embed": embed if isinstance(embed, str | None) else {"function": embedder_name(embed)},
            "format": self.format if isinstance(self.format, str) else asdict(self.format),
            "use": self.use,
            "trust": float(self.trust),
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """Rebuild the settings that `as_data` returned. An embedding function comes back as a placeholder."""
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
        if self.format != DEFAULT_FORMAT:
            parts.append(f"format={self.format!r}")
        if self.votes:
            parts.append("use='vote'")
        if self.trust != 1:
            parts.append(f"trust={self.trust:g}")
        return f"Memory({', '.join(parts)})"
