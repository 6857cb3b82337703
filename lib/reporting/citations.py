"""This module lists the works that the methods cite."""

from typing import NamedTuple


class Citation(NamedTuple):
    """A Citation is one cited work, with what plain text and BibTeX each need to cite it."""

    key: str  # for \cite
    in_text: str  # how plain text cites it; the LaTeX replaces this with \cite
    author: str
    title: str
    published_at: str
    url: str

    @property
    def reference(self) -> str:
        """Return the work's entry in a list of references, without its address."""
        title = self.title if self.title.endswith("?") else f"{self.title}."
        return f"{self.author.rstrip('.')}. {title} {self.published_at}."


KWON_PAPER = Citation(
    key="kwon2026rewards",
    in_text="(Kwon et al., 2026)",
    author="Kwon et al.",
    title="Do LLMs Learn from Rewards in Context?",
    published_at="arXiv:2610.11152, 2026",
    url="https://arxiv.org/abs/2610.11152",
)
ORIGINAL_STUDY = Citation(
    key="rewardlabels",
    in_text="(abduldattijo, commit 2b137e0)",
    author="abduldattijo",
    title="reward-labels-in-context-test",
    published_at="GitHub, commit 2b137e0",
    url="https://github.com/abduldattijo/reward-labels-in-context-test",
)
CITED = (KWON_PAPER, ORIGINAL_STUDY)
