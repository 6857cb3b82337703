"""A request as the text that a model continues, through the model's own chat template."""

import re
from datetime import date
from typing import Any

import jinja2

from ...schema.calls import Request

# Left to itself, a small model makes up names. After a backtick, it is far likelier to copy one from the list.
BEGUN = "The {answer} is `"
_OPENING_MARKS = tuple("`\"'*([{<")  # an answer follows these with no space
_CUE = re.compile(r"(?:^|\| )(\w[\w ]{0,30}):\Z", re.MULTILINE)  # what the prompt calls the answer
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")


def reads_the_clock(tokenizer: Any) -> bool:
    return bool(_CLOCK.search(tokenizer.get_chat_template()))


class Chat:
    def __init__(self, tokenizer: Any, day: date | None, reply_start: str) -> None:
        """A template that prints the date prints `day`; without one, today's."""
        self.tokenizer, self.reply_start = tokenizer, reply_start
        self._template = tokenizer.get_chat_template()
        if day:
            self._template = _CLOCK.sub(lambda call: repr(day.strftime(call["format"])), self._template)
        controls = [re.escape(token) for token in tokenizer.get_added_vocab() if re.match(r"[<\[].+", token)]
        self._controls = re.compile("|".join(controls) or r"(?!)")
        self.indent = self._indent()

    def text(self, request: Request) -> str:
        """What the model continues."""
        system = self._defused(request.system)
        said = [self._defused(words) for turn in (*request.turns, [request.prompt]) for words in turn]
        try:
            chat = self._render(said, system)
        except jinja2.TemplateError:
            chat = ""
        if not chat or system.strip() not in chat:  # some templates refuse a system turn, and some drop it
            chat = self._render([f"{system}\n\n{said[0]}", *said[1:]])
        if request.opening:
            # A last space belongs to the answer's first token: alone, it is a token that models seldom see.
            return chat + self.indent + self._defused(request.opening).rstrip(" ")
        if request.bare and self.reply_start == BEGUN:  # as in the examples that it is shown
            return chat
        cue = _CUE.search(request.prompt)
        return chat + self.reply_start.replace("{answer}", cue[1].lower() if cue else "answer")

    def encode(self, words: str) -> list[int]:
        return list(self.tokenizer(words, add_special_tokens=False, verbose=False)["input_ids"])

    def continuation(self, before: str, words: str) -> tuple[int, ...]:
        """The tokens of `words` as they follow `before`, which some tokenizers spell differently than alone."""
        start, joined = self.encode(before), self.encode(before + words)
        return tuple(joined[len(start) :] if joined[: len(start)] == start else self.encode(words))

    def joins(self, before: str, words: str) -> bool:
        """Whether `before` ends in an opening mark that the tokenizer writes as one token with the start of `words`."""
        if not before.endswith(_OPENING_MARKS):
            return False
        start = self.encode(before)
        return self.encode(before + words)[: len(start)] != start

    def from_last_token(self, before: str, words: str) -> tuple[int, ...]:
        """The tokens that take the place of the last one of `before`, when `words` follow it."""
        (*start, last), joined = self.encode(before), self.encode(before + words)
        return tuple(joined[len(start) :]) if joined[: len(start)] == start else (last, *self.encode(words))

    def starting_like(self, token: int) -> set[int]:
        """This token, and the longer ones that begin with its text."""
        start = self.tokenizer.convert_ids_to_tokens(token)
        return {other for piece, other in self.tokenizer.get_vocab().items() if piece.startswith(start)}

    def _defused(self, words: str) -> str:
        """A control token in a user's text is broken up by a zero-width space, and so stays text."""
        return self._controls.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", words)

    def _render(self, said: list[str], system: str | None = None) -> str:
        """The user and the assistant speak in turn. If the user spoke last, the assistant's turn is opened."""
        messages = [] if system is None else [{"role": "system", "content": system}]
        messages += [{"role": "assistant" if i % 2 else "user", "content": words} for i, words in enumerate(said)]
        return str(
            self.tokenizer.apply_chat_template(
                messages,
                chat_template=self._template,
                tokenize=False,
                add_generation_prompt=len(said) % 2 == 1,
                enable_thinking=False,
            )
        )

    def _indent(self) -> str:
        """The white space that the template writes before a finished reply, but not when it asks for one."""
        try:
            asked, answered = self._render(["Question"]), self._render(["Question", "Reply"])
        except jinja2.TemplateError:
            return ""
        match = re.match(rf"{re.escape(asked)}(\s*)Reply", answered)
        return match[1] if match else ""
