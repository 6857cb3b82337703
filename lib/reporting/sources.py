"""The works that the methods cite."""

from typing import NamedTuple


class Source(NamedTuple):
    key: str  # for \cite
    mark: str  # how plain text cites it
    author: str
    title: str
    where: str
    url: str

    @property
    def reference(self) -> str:
        return f"{self.author.rstrip('.')}. {self.title}{'' if self.title.endswith('?') else '.'} {self.where}."


PAPER = Source(
    key="kwon2026rewards",
    mark="(Kwon et al., 2026)",
    author="Kwon et al.",
    title="Do LLMs Learn from Rewards in Context?",
    where="arXiv:2610.11152, 2026",
    url="https://arxiv.org/abs/2610.11152",
)
STUDY = Source(
    key="rewardlabels",
    mark="(abduldattijo, commit 2b137e0)",
    author="abduldattijo",
    title="reward-labels-in-context-test",
    where="GitHub, commit 2b137e0",
    url="https://github.com/abduldattijo/reward-labels-in-context-test",
)
CITED = (PAPER, STUDY)
