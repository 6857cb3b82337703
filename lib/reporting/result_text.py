"""This module lays out what a search, a replay or an open question prints, as plain text and as HTML."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd

from ..redaction import redact
from ..stats import points
from .report import strip_control_characters

LINE_WIDTH = 116


@dataclass(frozen=True)
class ResultText:
    """A ResultText holds the words of a result in reading order: finding, figures, what to do next and details."""

    finding: str  # one sentence
    figures: Sequence[str] = ()
    next_steps: Sequence[str] = ()
    to_copy: str = ""  # code or a prompt, which the last of the next steps introduces
    table_caption: str = ""
    table: pd.DataFrame | None = None
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        """Return the result as wrapped plain text."""
        blocks = [_wrap(self.finding), _bullets_as_text(self.figures)]
        if self.next_steps:
            blocks.append(f"What to do next:\n{_bullets_as_text(self.next_steps)}")
        blocks.append(self.to_copy)
        if self.table is not None or self.notes:
            blocks.append("Details\n-------")
        if self.table is not None:
            blocks += [_wrap(self.table_caption), _table_as_text(self.table)]
        blocks.append(_bullets_as_text(self.notes))
        return strip_control_characters("\n\n".join(block for block in blocks if block))

    def as_html(self, before_details: str = "") -> str:
        """Return the result as HTML, with the details folded away. `before_details` is further HTML to include."""
        body = f"<p><strong>{_escape(self.finding)}</strong></p>{_bullets_as_html(self.figures)}"
        if self.next_steps:
            body += f"<p><strong>What to do next</strong></p>{_bullets_as_html(self.next_steps)}"
        if self.to_copy:
            body += f'<pre style="white-space: pre-wrap">{escape(self.to_copy)}</pre>'
        body += before_details

        details = ""
        if self.table is not None:
            details += f"<p>{_escape(self.table_caption)}</p>"
            details += self.table.to_html(index=False, float_format=points, na_rep="", border=0)
        details += _bullets_as_html(self.notes)
        if details:
            body += f'<details><summary style="cursor:pointer;display:list-item">Details</summary>{details}</details>'
        # These classes keep a notebook from reading the text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _wrap(text: str, indent: str = "") -> str:
    """Wrap a paragraph. Text that has line breaks of its own, such as a traceback, keeps them."""
    text = str(redact(text))
    if "\n" in text:
        return text
    return textwrap.fill(text, LINE_WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def _escape(text: str) -> str:
    return escape(str(redact(text)))


def _bullets_as_text(items: Sequence[str]) -> str:
    return "\n".join(_wrap(f"- {item}", indent="  ") for item in items)


def _bullets_as_html(items: Sequence[str]) -> str:
    if not items:
        return ""
    return "<ul>" + "".join(f"<li>{_escape(item)}</li>" for item in items) + "</ul>"


def _table_as_text(table: pd.DataFrame) -> str:
    """Write a table with its first column, which holds names, aligned to the left."""
    heading = table.columns[0]
    width = max(len(name) for name in [heading, *table[heading]])
    padded = table.assign(**{heading: table[heading].str.ljust(width)}).rename(columns={heading: heading.ljust(width)})
    return padded.to_string(index=False, float_format=points, na_rep="")
