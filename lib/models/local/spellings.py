"""The ways in which a model may write each allowed answer, as a tree of tokens."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..answer_forms import other_forms
from .chat import Chat

Tokens = tuple[int, ...]
RARE = 1e-3  # a fork that less of the probability reaches isn't worth its tokens


@dataclass(eq=False)
class Branch:
    """Where a reply stands after these tokens."""

    tokens: Tokens
    answers: set[str] = field(default_factory=set)  # that it may still become
    onward: dict[int | None, "Branch"] = field(default_factory=dict)  # None ends the reply
    blank: bool = False  # nothing but white space and quotes so far

    def next_fork(self) -> "Branch":
        """Past the tokens that are forced."""
        branch = self
        while len(branch.onward) == 1 and not branch.blank:
            (branch,) = branch.onward.values()
        return branch

    @property
    def undecided(self) -> bool:
        return self.blank or (len(self.answers) > 1 and bool(self.onward))


class Spellings:
    def __init__(
        self, choices: Sequence[str], spelled: Mapping[Tokens, Collection[str]], ends: Collection[int], rare: float
    ) -> None:
        self.choices, self.ends, self.rare = choices, set(ends), rare
        self.longest = max(map(len, spelled))
        self.root = Branch((), set(choices), blank=True)
        self.branches = [self.root]
        for tokens, answers in spelled.items():
            branch = self.root
            for i, token in enumerate([*tokens, None]):
                if token not in branch.onward:
                    branch.onward[token] = Branch(tokens[: i + 1])
                    self.branches.append(branch.onward[token])
                branch = branch.onward[token]
                branch.answers.update(answers)

    @cached_property
    def most_tokens(self) -> int:
        """That reading one reply can add to its prompt."""
        return sum(branch.undecided for branch in self.branches[1:])


def one_spelling(chat: Chat, before: str, choices: Sequence[str], stops: Collection[int], spaced: bool) -> Spellings:
    """Each answer only as it is listed."""
    spelled = defaultdict(set)
    for choice in choices:
        spelled[chat.continuation(before, f" {choice}" if spaced else choice)].add(choice)
    return Spellings(choices, spelled, stops, rare=0)


def usual_spellings(chat: Chat, before: str, choices: Sequence[str], stops: Collection[int]) -> Spellings:
    """Each answer as it is listed, and in every other form that no other answer shares."""
    listed, others = defaultdict(set), defaultdict(set)
    for choice in choices:
        for lead in dict.fromkeys(["", " ", chat.indent]):
            listed[chat.continuation(before, lead + choice)].add(choice)
            for form in other_forms(choice):
                others[chat.continuation(before, lead + form)].add(choice)
    unambiguous = {tokens: answers for tokens, answers in others.items() if len(answers) == 1}
    # Where one name starts another, these show that the shorter was meant.
    marks = [".", "\n", *(["`", "`.", "`,"] if before.endswith("`") else [])]
    ends = {*stops, *(token for mark in marks for token in chat.continuation("word", mark)[:1])}
    spellings = Spellings(choices, unambiguous | listed, ends, RARE)
    for branch in spellings.branches:
        if branch.onward and None not in branch.onward:
            words = chat.tokenizer.decode(branch.tokens, clean_up_tokenization_spaces=False)
            branch.blank = not words.replace('"', "").strip()
    return spellings
