"""Models, from a spec such as `hf:Qwen/Qwen3-4B-Instruct-2507`, or from a function."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import BadInput
from ..plain import gc_paused
from .agent.function import Function
from .base import Model, Options
from .extras import require
from .hosted.server import Server
from .hosted.vendors import Anthropic, OpenAI
from .local.threads import load_torch
from .simulated import REFERENCE, Simulated

HOSTED = {"anthropic": Anthropic, "openai": OpenAI, "server": Server}
_SPECS = "ref:reader, ref:copier, ref:random, hf:NAME_OR_FOLDER, anthropic:NAME, openai:NAME or server:NAME"


def open_model(
    model: str | Model | Callable[..., Any], choices: Sequence[str], usual_readout: str, **options: Any
) -> Model:
    """A spec takes `Options`, a function the options of `Function`, and a Model none."""
    if isinstance(model, Model):
        _taken(options, lambda: None, model.name)
        return model
    if callable(model):
        return Function(model, **_taken(options, Function, "A function"))
    return _from_spec(str(model), choices, usual_readout, Options(**_taken(options, Options, str(model))))


def _taken(options: Mapping[str, Any], taker: Callable[..., Any], who: str) -> dict[str, Any]:
    known = inspect.signature(taker).parameters
    if unknown := [name for name in options if name not in known]:
        raise BadInput(f"{who} takes no {unknown[0]}.")
    return dict(options)


def _from_spec(spec: str, choices: Sequence[str], usual_readout: str, options: Options) -> Model:
    kind, _, name = spec.partition(":")
    if not name or kind not in ("ref", "hf", *HOSTED) or (kind == "ref" and name not in REFERENCE):
        raise BadInput(f"Unknown model {spec!r}. A model is {_SPECS}.")
    if options.readout not in (None, "exact", "sample"):
        raise BadInput(f"The readout must be 'exact' or 'sample', not {options.readout!r}.")
    if options.readout == "exact" and not choices:
        raise BadInput(f"The exact readout needs a list of answers. Use 'sample' with {spec}.")
    # The study's 8 tokens, or what the longest answer could need.
    reply_tokens = max(8, max(len(choice.encode()) for choice in choices) // 2 + 4) if choices else 128
    if kind in HOSTED:
        return HOSTED[kind](spec, reply_tokens, options)
    taken = ("readout", "settings") if kind == "hf" else ("readout",)
    for option, value in options._asdict().items():
        if option not in taken and value not in (Options._field_defaults[option], None, {}):
            raise BadInput(f"{spec} runs here, and takes no {option}.")
    readout = options.readout or (usual_readout if choices else "sample")
    if kind == "ref":
        return Simulated(spec, REFERENCE[name], readout)
    with gc_paused():  # these imports make many objects that stay
        load_torch()
        for module in ("transformers", "accelerate"):
            require(module, "local")
        from .local.model import Local

        return Local(name, readout, dict(options.settings or {}), reply_tokens, choices)
