"""This package turns whatever is being tested into a `Model`: an object that answers a queue of requests.

`open_model` is the way in. It takes a spec such as `hf:Qwen/Qwen3-4B-Instruct-2507`, or a Python function. Read `base`
first, and then `simulated` for the shortest example of a model.

- `base` defines `Model`, the interface that the rest of the project uses.
- `simulated` has the `ref:` agents, whose behaviour is known in advance.
- `agent` wraps a user's Python function.
- `hosted` calls models over HTTP (`anthropic:`, `openai:` and `server:`).
- `local` runs Hugging Face models on this machine (`hf:`).
- `cost` has the prices, and the budget that enforces the spending cap.
- `answer_forms` lists the spellings that count as one answer, such as "Top up" for "top_up".
- `extras` imports optional dependencies.

These terms recur, and `schema.calls` documents the fields of a `Request` and a `Reply`.

- A *memory* is the past attempts, with their reward labels, that are shown with a case. "Memory" means RAM only where
  `local` deals with hardware.
- A *readout* is how an answer is obtained: "sample" takes one generated reply, and "exact" takes the probability of
  each allowed answer.
- A *prefill* is the first words of a reply, written for the model. It comes from the prompt's format
  (`Request.opening`), or else from the `reply_start` setting.
- The *second ask* follows a reply that names no allowed answer, and asks for the answer alone. Its request has
  `constrain_to_choices` set.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ..conversions import gc_paused
from ..errors import BadInput
from .agent.function import FunctionModel
from .base import Model, ModelOptions
from .extras import require
from .hosted.server import Server
from .hosted.vendors import Anthropic, OpenAI
from .local.threads import load_torch
from .simulated import REFERENCE_POLICIES, Simulated

HOSTED_MODELS = {"anthropic": Anthropic, "openai": OpenAI, "server": Server}
_SPEC_FORMS = "ref:reader, ref:copier, ref:random, hf:NAME_OR_FOLDER, anthropic:NAME, openai:NAME or server:NAME"
_MIN_REPLY_TOKENS = 8  # the limit in the original study, the published experiment that this project rebuilds
_FREE_TEXT_REPLY_TOKENS = 128


def open_model(
    model: str | Model | Callable[..., Any], choices: Sequence[str], usual_readout: str, **options: Any
) -> Model:
    """Return the `Model` for a spec or a function. A `Model` is returned as it is.

    `choices` lists the allowed answers, and is empty for free text. `usual_readout` is the readout that a local or
    simulated model gets if the options name none. With a spec, the options are the fields of `ModelOptions`. With a
    function, they are the keyword arguments of `FunctionModel`.
    """
    if isinstance(model, Model):
        _check_option_names(options, (), model.name)
        return model
    if callable(model):
        _check_option_names(options, inspect.signature(FunctionModel).parameters, "A function")
        return FunctionModel(model, **options)
    _check_option_names(options, ModelOptions._fields, str(model))
    return _open_spec(str(model), choices, usual_readout, ModelOptions(**options))


def _check_option_names(options: Mapping[str, Any], known: Collection[str], model_name: str) -> None:
    for name in options:
        if name not in known:
            raise BadInput(f"{model_name} takes no {name} option. Check the option's spelling, or leave it out.")


def _open_spec(spec: str, choices: Sequence[str], usual_readout: str, options: ModelOptions) -> Model:
    kind, name = _parse_spec(spec)
    if options.readout not in (None, "exact", "sample"):
        raise BadInput(f"The readout must be 'exact' or 'sample', not {options.readout!r}.")
    if options.readout == "exact" and not choices:
        raise BadInput(
            "The exact readout needs a list of possible answers, and this task's answers are free text. "
            f"Use the 'sample' readout with {spec}."
        )
    if kind in HOSTED_MODELS:
        return HOSTED_MODELS[kind](spec, _reply_token_limit(choices), options)

    readout = options.readout
    if readout is None:
        readout = usual_readout if choices else "sample"
    if kind == "ref":
        _refuse_other_options(spec, options, allowed=("readout",))
        return Simulated(spec, REFERENCE_POLICIES[name], readout)
    _refuse_other_options(spec, options, allowed=("readout", "settings"))
    return _open_local(name, readout, dict(options.settings or {}), choices)


def _parse_spec(spec: str) -> tuple[str, str]:
    """Split a spec such as `openai:gpt-6-sol` into its kind and its name."""
    kind, _, name = spec.partition(":")
    if kind == "ref" and name in REFERENCE_POLICIES:
        return kind, name
    if kind in ("hf", *HOSTED_MODELS) and name:
        return kind, name
    raise BadInput(f"Unknown model {spec!r}. Name a model as {_SPEC_FORMS}.")


def _reply_token_limit(choices: Sequence[str]) -> int:
    """Return a default token limit for a reply that is enough for the longest answer."""
    if not choices:
        return _FREE_TEXT_REPLY_TOKENS
    longest_bytes = max(len(choice.encode()) for choice in choices)
    needed = longest_bytes // 2 + 4  # two bytes a token is cautious, and four more tokens allow for punctuation
    return max(_MIN_REPLY_TOKENS, needed)


def _refuse_other_options(spec: str, options: ModelOptions, allowed: Collection[str]) -> None:
    """Raise BadInput if a model that runs in this process was given an option that it can't use."""
    for name, value in options._asdict().items():
        is_set = value not in (ModelOptions._field_defaults[name], None, {})
        if is_set and name not in allowed:
            raise BadInput(f"{spec} runs on this machine, and takes no {name} option. Leave that option out.")


def _open_local(name: str, readout: str, settings: dict[str, Any], choices: Sequence[str]) -> Model:
    """Open an `hf:` model. Its libraries are imported only now, because they are optional and slow to import."""
    with gc_paused():  # these imports create many long-lived objects, which the collector would scan again and again
        load_torch()
        for module in ("transformers", "accelerate"):
            require(module, "local")
        from .local.model import LocalModel

        return LocalModel(name, readout, settings, _reply_token_limit(choices), choices)
