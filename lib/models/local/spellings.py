"""This module builds a tree of the token sequences with which a reply can spell each allowed answer.

With the answers "card_lost", "card_late" and "cash", and one spelling of each, the tree might be:

    root - card - _ - lost - (end)
         |          \\ late - (end)
         \\ cash - (end)

The exact readout needs the model's logits only at the forks, where a reply can go more than one way: here at the root,
and after "card_". Every other token is forced. This tree is separate from the engine's prefix tree of prompts.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from ..answer_forms import answers_by_spelling
from .chat import ChatFormatter

Tokens = tuple[int, ...]
MIN_FORK_SHARE = 1e-3  # a fork that less of the probability reaches isn't worth computing logits for


@dataclass(eq=False)
class SpellingNode:
    """A SpellingNode stands for a reply that so far consists of these tokens."""

    tokens: Tokens
    answers: set[str] = field(default_factory=set)  # those that the reply could still become
    children: dict[int | None, "SpellingNode"] = field(default_factory=dict)  # by next token; None ends the reply
    blank: bool = False  # the reply holds only white space and quotes so far

    def skip_forced_tokens(self) -> "SpellingNode":
        """Return the first node from here on that is a fork, is blank, or ends the reply."""
        node = self
        while len(node.children) == 1 and not node.blank:
            (node,) = node.children.values()
        return node

    @property
    def undecided(self) -> bool:
        """Return whether more tokens are needed to tell which answer the reply is, or that it is an answer at all."""
        return self.blank or (len(self.answers) > 1 and bool(self.children))


class SpellingTree:
    """A SpellingTree holds all the spellings of a task's answers."""

    def __init__(
        self,
        choices: Sequence[str],
        answers_by_tokens: Mapping[Tokens, Collection[str]],
        end_tokens: Collection[int],
        min_fork_share: float,
    ) -> None:
        self.choices = choices
        self.end_tokens = set(end_tokens)  # any of these shows that an answer is complete
        self.min_fork_share = min_fork_share
        # This is empty unless the spellings include the prompt's last token (see `usual_spellings`). Then it lists the
        # tokens that can stand in that token's place.
        self.last_token_replacements: list[int] = []
        self.max_spelling_tokens = max(map(len, answers_by_tokens))
        self.root = SpellingNode((), set(choices), blank=True)
        self.nodes = [self.root]
        for tokens, answers in answers_by_tokens.items():
            self._add_spelling(tokens, answers)

    def _add_spelling(self, tokens: Tokens, answers: Collection[str]) -> None:
        node = self.root
        for position, token in enumerate([*tokens, None]):
            if token not in node.children:
                node.children[token] = SpellingNode(tokens[: position + 1])
                self.nodes.append(node.children[token])
            node = node.children[token]
            node.answers.update(answers)

    @cached_property
    def max_added_tokens(self) -> int:
        """Return the most tokens that the exact readout can add to one prompt in the engine's cache."""
        return sum(node.undecided for node in self.nodes if node is not self.root)


def one_spelling(
    formatter: ChatFormatter, before: str, choices: Sequence[str], stop_tokens: Collection[int], leading_space: bool
) -> SpellingTree:
    """Build a tree that has each answer only as it is listed, for a reply that follows the text `before`."""
    answers_by_tokens = defaultdict(set)
    for choice in choices:
        answers_by_tokens[formatter.encode_after(before, f" {choice}" if leading_space else choice)].add(choice)
    return SpellingTree(choices, answers_by_tokens, stop_tokens, min_fork_share=0)


def usual_spellings(
    formatter: ChatFormatter, before: str, choices: Sequence[str], stop_tokens: Collection[int]
) -> SpellingTree:
    """Build a tree that has all the usual spellings of each answer, for a reply that follows the text `before`.

    Some tokenizers write "`-" as one token. After a lone "`", such a model almost never writes "-", since it would have
    chosen the merged token. So if an answer like "-1" merges in that way, every spelling starts one token earlier, and
    includes the prompt's last token.
    """
    includes_last_token = merges_with_an_answer(formatter, before, choices)
    encode = formatter.encode_from_last_token if includes_last_token else formatter.encode_after
    leading_spaces = dict.fromkeys(["", " ", formatter.reply_indent])
    answers_by_tokens = answers_by_spelling(
        choices, lambda text: [encode(before, space + text) for space in leading_spaces]
    )
    tree = SpellingTree(choices, answers_by_tokens, _end_tokens(formatter, before, stop_tokens), MIN_FORK_SHARE)

    decode = partial(formatter.tokenizer.decode, clean_up_tokenization_spaces=False)
    opening_mark = ""
    if includes_last_token:
        last_token = formatter.encode(before)[-1]
        first_tokens = {tokens[0] for tokens in answers_by_tokens}
        tree.last_token_replacements = sorted(formatter.tokens_starting_with(last_token) | first_tokens)
        opening_mark = decode([last_token])
    for node in tree.nodes:
        if node.children and None not in node.children:
            written = decode(node.tokens).removeprefix(opening_mark)
            node.blank = not written.replace('"', "").strip()
    return tree


def merges_with_an_answer(formatter: ChatFormatter, before: str, choices: Sequence[str]) -> bool:
    """Return whether the last character of `before` forms one token with the start of any answer."""
    return any(formatter.merges_with(before, choice) for choice in choices)


def _end_tokens(formatter: ChatFormatter, before: str, stop_tokens: Collection[int]) -> set[int]:
    """Return the tokens that end an answer. They tell "card" from the start of "card_lost"."""
    marks = [".", "\n"]
    if before.endswith("`"):
        marks += ["`", "`.", "`,"]
    end_tokens = set(stop_tokens)
    for mark in marks:
        end_tokens.update(formatter.encode_after("word", mark)[:1])
    return end_tokens
