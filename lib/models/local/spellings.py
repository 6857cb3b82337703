"""The ways in which a model may write each allowed answer, as a tree of tokens."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from ..answer_forms import spelled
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
        self, choices: Sequence[str], meant: Mapping[Tokens, Collection[str]], ends: Collection[int], rare: float
    ) -> None:
        self.choices, self.ends, self.rare = choices, set(ends), rare
        # Where the spellings take the place of the prompt's last token: all tokens that begin with its text.
        self.replacing: list[int] = []
        self.longest = max(map(len, meant))
        self.root = Branch((), set(choices), blank=True)
        self.branches = [self.root]
        for tokens, answers in meant.items():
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
    meant = defaultdict(set)
    for choice in choices:
        meant[chat.continuation(before, f" {choice}" if spaced else choice)].add(choice)
    return Spellings(choices, meant, stops, rare=0)


def usual_spellings(chat: Chat, before: str, choices: Sequence[str], stops: Collection[int]) -> Spellings:
    leads = dict.fromkeys(["", " ", chat.indent])
    # After a bare backtick, a model whose tokenizer has "`-" all but never writes "-": it would have chosen that token.
    steps_back = joins_a_name(chat, before, choices)
    tokens_of = chat.from_last_token if steps_back else chat.continuation
    meant = spelled(choices, lambda form: [tokens_of(before, lead + form) for lead in leads])
    # Where one name starts another, these show that the shorter was meant.
    marks = [".", "\n", *(["`", "`.", "`,"] if before.endswith("`") else [])]
    ends = {*stops, *(token for mark in marks for token in chat.continuation("word", mark)[:1])}
    spellings = Spellings(choices, meant, ends, RARE)
    decode, mark = partial(chat.tokenizer.decode, clean_up_tokenization_spaces=False), ""
    if steps_back:
        last = chat.encode(before)[-1]
        spellings.replacing = sorted(chat.starting_like(last) | {tokens[0] for tokens in meant})
        mark = decode([last])
    for branch in spellings.branches:
        if branch.onward and None not in branch.onward:
            branch.blank = not decode(branch.tokens).removeprefix(mark).replace('"', "").strip()
    return spellings


def joins_a_name(chat: Chat, before: str, choices: Sequence[str]) -> bool:
    return any(chat.joins(before, choice) for choice in choices)
