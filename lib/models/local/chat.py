"""This module writes a request as the text that a local model continues, using the model's own chat template.

The text may end with a prefill: the first words of the reply, written for the model. A prefill comes from the format
(`Request.opening`), or else from the `reply_start` setting.
"""

import re
from datetime import date
from typing import Any

import jinja2

from ...schema.calls import Request

# Left to itself, a small model makes up answers. After a backtick, it is far more likely to copy one from the list.
DEFAULT_REPLY_START = "The {answer} is `"
_OPENING_MARKS = tuple("`\"'*([{<")  # an answer follows one of these with no space
# This finds what a prompt calls the answer, such as "Team" in a prompt that ends with "| Team:".
_ANSWER_NOUN = re.compile(r"(?:^|\| )(\w[\w ]{0,30}):\Z", re.MULTILINE)
_DATE_CALL = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")  # how a template prints today's date
_MATCHES_NOTHING = r"(?!)"


def template_prints_date(tokenizer: Any) -> bool:
    """Return whether the chat template puts today's date into every prompt."""
    return bool(_DATE_CALL.search(tokenizer.get_chat_template()))


class ChatFormatter:
    """A ChatFormatter turns requests into text, and text into tokens, for one model."""

    def __init__(self, tokenizer: Any, day: date | None, reply_start: str) -> None:
        """If the template prints the date, it prints `day`, or today if `day` is None."""
        self.tokenizer = tokenizer
        self._reply_start = reply_start
        self._template = tokenizer.get_chat_template()
        if day:
            self._template = _DATE_CALL.sub(lambda call: repr(day.strftime(call["format"])), self._template)
        special_tokens = [re.escape(token) for token in tokenizer.get_added_vocab() if re.match(r"[<\[].+", token)]
        self._special_token = re.compile("|".join(special_tokens) or _MATCHES_NOTHING)
        self.reply_indent = self._find_reply_indent()

    def render(self, request: Request) -> str:
        """Return the whole text that the model continues."""
        return self._render_conversation(request) + self._prefill(request)

    def _render_conversation(self, request: Request) -> str:
        """Return the request's messages in the chat template, up to the start of the model's reply."""
        system = self._escape_special_tokens(request.system)
        earlier = [text for turn in request.turns for text in turn]
        texts = [self._escape_special_tokens(text) for text in (*earlier, request.prompt)]
        try:
            chat = self._apply_template(texts, system)
        except jinja2.TemplateError:
            chat = ""
        if chat and system.strip() in chat:
            return chat
        # This template refuses a system message or drops it, so the instructions go into the first user message.
        return self._apply_template([f"{system}\n\n{texts[0]}", *texts[1:]])

    def _prefill(self, request: Request) -> str:
        if request.opening:
            # A final space belongs to the answer's first token. On its own, it is a token that models seldom see.
            return self.reply_indent + self._escape_special_tokens(request.opening).rstrip(" ")
        if request.answer_only and self._reply_start == DEFAULT_REPLY_START:
            return ""  # the model has been shown examples in which a reply is the answer alone
        noun = _ANSWER_NOUN.search(request.prompt)
        return self._reply_start.replace("{answer}", noun[1].lower() if noun else "answer")

    def _escape_special_tokens(self, text: str) -> str:
        """Put a zero-width space into any special token, such as <|im_end|>, so that a user's text stays plain text."""
        return self._special_token.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", text)

    def _apply_template(self, texts: list[str], system: str | None = None) -> str:
        """Render texts that alternate between user and assistant. If the user's is last, start the assistant's turn."""
        messages = [] if system is None else [{"role": "system", "content": system}]
        messages += [{"role": "assistant" if i % 2 else "user", "content": text} for i, text in enumerate(texts)]
        return str(
            self.tokenizer.apply_chat_template(
                messages,
                chat_template=self._template,
                tokenize=False,
                add_generation_prompt=len(texts) % 2 == 1,
                enable_thinking=False,
            )
        )

    def _find_reply_indent(self) -> str:
        """Return the white space that the template writes before a finished reply, but not when it asks for one."""
        try:
            unanswered = self._apply_template(["Question"])
            answered = self._apply_template(["Question", "Reply"])
        except jinja2.TemplateError:
            return ""
        match = re.match(rf"{re.escape(unanswered)}(\s*)Reply", answered)
        return match[1] if match else ""

    # Tokenizing

    def encode(self, text: str) -> list[int]:
        """Return the text's token ids, with no special tokens added."""
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def encode_after(self, before: str, text: str) -> tuple[int, ...]:
        """Return the tokens of `text` when it follows `before`. Some tokenizers split it differently on its own."""
        start = self.encode(before)
        whole = self.encode(before + text)
        if whole[: len(start)] == start:
            return tuple(whole[len(start) :])
        return tuple(self.encode(text))

    def merges_with(self, before: str, text: str) -> bool:
        """Return whether `before` ends in an opening mark that forms one token with the start of `text`."""
        if not before.endswith(_OPENING_MARKS):
            return False
        start = self.encode(before)
        return self.encode(before + text)[: len(start)] != start

    def encode_from_last_token(self, before: str, text: str) -> tuple[int, ...]:
        """Return the tokens of `text` together with the last token of `before`, with which it may merge."""
        *start, last = self.encode(before)
        whole = self.encode(before + text)
        if whole[: len(start)] == start:
            return tuple(whole[len(start) :])
        return (last, *self.encode(text))

    def tokens_starting_with(self, token: int) -> set[int]:
        """Return this token, and every longer token that starts with its text."""
        start = self.tokenizer.convert_ids_to_tokens(token)
        return {other for piece, other in self.tokenizer.get_vocab().items() if piece.startswith(start)}
