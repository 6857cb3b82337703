"""These functions convert the text of a flag to a value. Each is passed to argparse as a `type`."""

import json
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import Any


def parse_names(text: str) -> list[str]:
    """Parse names that are separated by commas."""
    return _parse_list(text, str, "names")


def parse_numbers(text: str) -> list[float]:
    """Parse numbers that are separated by commas."""
    return _parse_list(text, float, "numbers")


def parse_whole_numbers(text: str) -> list[int]:
    """Parse whole numbers that are separated by commas."""
    return _parse_list(text, int, "whole numbers")


def parse_pairs(text: str) -> list[tuple[str, Any]]:
    """Parse NAME=VALUE pairs that are separated by commas."""
    return _parse_list(text, parse_pair, "NAME=VALUE pairs")


def parse_pair(text: str) -> tuple[str, Any]:
    """Parse NAME=VALUE. The value is read as JSON if it is valid JSON, and otherwise as text."""
    name, equals_sign, value = text.partition("=")
    if not equals_sign or not name:
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name, json.loads(value)
    except ValueError:
        if value.startswith(("{", "[")):  # this was meant as JSON, so passing it on as text would hide a typo
            raise ArgumentTypeError(f"the value of {name} isn't valid JSON: {value}") from None
        return name, value


def parse_seed_count(text: str) -> int | str:
    """Parse a number of seeds, or the word "all"."""
    if text == "all":
        return text
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected a whole number, or 'all' to test every case of a log, not {text!r}")
    return int(text)


def _parse_list(text: str, parse_item: Callable[[str], Any], expected: str) -> list[Any]:
    try:
        return [parse_item(item.strip()) for item in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"expected {expected}, separated by commas, not {text!r}") from None
