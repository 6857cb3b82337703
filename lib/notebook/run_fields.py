"""This module defines the widgets that choose a model and a design: their labels, their options and their help.

A widget that stands for a command-line flag has that flag's name as its key, as `base_url` does for `--base-url`. A
message about the flag can then name the widget.
"""

import os
from collections.abc import Iterable

import ipywidgets as widgets

from ..prompts import FORMATS
from ..reporting.terms import condition_in_words
from ..schema.designs import DESIGNS, MAIN_RESULT_SIZE, MAX_MEMORY_SIZE
from .fields import Field, checkbox, dropdown, multiple_choice, number_box, slider, text_box
from .workspace import QWEN, SMALL_MODEL

AUTOMATIC = "usual"  # the saved value of an option that leaves the choice to the library
CAP_LABEL = "Spending cap ($)"
SERVER_LABEL = "Server address"
FORMAT_LABEL = "Memory format"
PRICE_LABEL = "Token prices ($)"
SETTINGS_LABEL = "Model settings"

_MODELS = {
    SMALL_MODEL: "Local, small enough for a CPU",
    "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct": "Local, slow on a CPU",
    QWEN: "Local, best on a GPU",
    "anthropic:claude-haiku-5-5": "Claude Haiku, paid",
    "openai:gpt-6-sol": "GPT-6 Sol, paid",
    "ref:reader": "Simulated: uses the reward labels perfectly",
    "ref:copier": "Simulated: copies past answers and ignores their labels",
    "ref:random": "Simulated: guesses at random",
}
_DESIGNS = {
    "quick": "A small first look",
    "balanced": "A full run, in which a liking for one answer cancels out",
    "published": "The seeds and sizes of the original study",
}
_FORMATS = {
    "numbers": "Each attempt with its reward as a number",
    "words": "Each attempt marked correct or wrong",
    "apart": "Correct and wrong attempts in separate lists",
    "successes": "Only the successful attempts",
    "tally": "The mean reward of each answer",
    "chat": "A conversation in which the user gives feedback",
    "examples": "Each success as an example exchange",
    "lesson": "Each attempt as a sentence that states its lesson",
}
# Each of these lets a run go on past one safety check. The key is "override_" and the name of the check.
OVERRIDES = {
    "override_pilot": (
        "Go on if the pilot fails",
        "The pilot is a run's first few calls. The run normally stops if too many of their replies are unusable.",
    ),
    "override_no_memory": (
        "Go on if it beats guessing with no memory",
        "The run normally stops if the model is right too often with no memory, since it should only be guessing.",
    ),
    "override_swapped_model": (
        "Go on if the service swaps the model",
        "The run normally stops if the service starts to answer with another model, to keep the two apart.",
    ),
}


def preset(name: str, default: str = "") -> str:
    """Return the environment variable REWARDFLIP_<name>, by which `make study MODEL=...` sets a widget's default."""
    return os.environ.get(f"REWARDFLIP_{name}") or default


def model_option(model: str) -> tuple[str, str]:
    """Return the option that stands for a model in the list: its description, and its name."""
    return _described_option(model, _MODELS)


def condition_option(condition: str) -> tuple[str, str]:
    """Return the option that stands for a condition in a list: its plain words, and its name in Python."""
    return f"{condition_in_words(condition)} ({condition})", condition


def model_fields(default_model: str) -> dict[str, Field]:
    """Return the list of models, and the box that adds another model to it."""
    first = preset("MODEL", default_model)
    models = dict.fromkeys([default_model, *_MODELS, first])
    return {
        "model": dropdown(
            "Model",
            map(model_option, models),
            "The model to test. A local one is downloaded and runs here. A paid one needs an API key and a spending "
            "cap. A simulated one is a fixed rule that is free and instant.",
            value=first,
        ),
        "other": text_box(
            "Another model",
            "To test a model that isn't listed, type its name and press Enter. hf: is for Hugging Face, and server: is "
            "for an OpenAI-compatible server of your own.",
            "hf:NAME, anthropic:NAME, openai:NAME or server:NAME",
        ),
    }


def model_setting_fields() -> dict[str, Field]:
    """Return the widgets that apply only to some kinds of model."""
    fields = {
        "cap": number_box(
            widgets.FloatText(float(preset("CAP", "0")), description=CAP_LABEL),
            "The most that all the runs in this results folder may spend together. At 0, no paid call is made.",
        ),
        "price": text_box(
            PRICE_LABEL,
            "Dollars per million input tokens and per million output tokens, such as 1,5. Leave it empty unless a "
            "message asks for it, or your own server charges.",
            "IN,OUT",
        ),
        "base_url": text_box(
            SERVER_LABEL,
            "The address of your OpenAI-compatible server, such as vLLM, Ollama or llama.cpp.",
            "http://localhost:8000/v1",
            preset("BASE_URL"),
        ),
        "settings": text_box(
            SETTINGS_LABEL,
            "Optional settings to pass to the model, as a JSON object. Runs with different settings are kept apart.",
            '{"max_tokens": 64}',
        ),
        "timeout": dropdown(
            "Time limit per call",
            [("Automatic", AUTOMATIC), *((f"{seconds} seconds", seconds) for seconds in (30, 120, 300, 600, 1800))],
            "How long to wait for one reply. Raise it for a slow server.",
        ),
        "concurrency": dropdown(
            "Calls at once",
            [("Automatic", AUTOMATIC), *((str(calls), calls) for calls in (1, 2, 4, 8, 16, 32))],
            "How many calls are sent in parallel. Lower it if the service is overloaded or limits your rate.",
        ),
        "thinking": checkbox(
            "Let the model reason before it answers",
            "Turns on the model's thinking mode, if it has one. This uses more tokens, and so costs more.",
        ),
        "quantize": dropdown(
            "Weight precision",
            [("Not quantised", "full"), ("Quantised to 8 bits (8bit)", "8bit"), ("Quantised to 4 bits (4bit)", "4bit")],
            "Quantising lets a larger model fit in memory. It doesn't make the model faster.",
        ),
    }
    return fields | {key: checkbox(label, help) for key, (label, help) in OVERRIDES.items()}


def design_fields(format: str, conditions: Iterable[str]) -> dict[str, Field]:
    """Return every widget that sets a part of the design. `format` is the first value of the format's list."""
    condition_options = [condition_option(condition) for condition in conditions]
    return {
        "design_name": dropdown(
            "Design",
            [_described_option(name, _DESIGNS) for name in DESIGNS],
            "A preset for the size of the run: its seeds, memory sizes, conditions and number of cases.",
        ),
        "format": format_field(format),
        "size": memory_size_field(),
        "trials": slider(
            "Trials per loop", "How many cases the agent answers in a row, adding each to its memory.", 1, 1, 240
        ),
        "seeds": slider(
            "Seeds",
            "How many independent repeats to run. More seeds narrow the interval. Use at least 8.",
            1,
            1,
            96,
        ),
        "orders": slider(
            "Cases per seed", "How many new cases the model is asked about each memory.", 8, 4, 32, step=4
        ),
        "readout": dropdown(
            "Scoring (readout)",
            [
                ("By the probability of the right answer (exact)", "exact"),
                ("By one sampled reply, right or wrong (sample)", "sample"),
            ],
            "Probabilities are less noisy, but need a local model or a service that returns them.",
        ),
        "conditions": multiple_choice(
            "Conditions",
            condition_options,
            "Each condition is one version of the memory. The gap needs both true and flipped labels.",
            rows=len(condition_options),
        ),
    }


def format_field(value: str) -> Field:
    """Return the list of memory formats."""
    options = [_described_option(name, _FORMATS) for name in FORMATS]
    return dropdown(FORMAT_LABEL, options, "How the past attempts and their rewards are written in the prompt.", value)


def memory_size_field(smallest: int = 1) -> Field:
    """Return the slider for the memory size."""
    return slider(
        "Memory size", "How many past attempts the memory holds.", MAIN_RESULT_SIZE, smallest, MAX_MEMORY_SIZE
    )


def _described_option(name: str, descriptions: dict[str, str]) -> tuple[str, str]:
    """Return an option that shows a description with the name in brackets, or the bare name if it has none."""
    if name in descriptions:
        return f"{descriptions[name]} ({name})", name
    return name, name
