"""Models, from a spec such as `hf:Qwen/Qwen3-4B-Instruct-2507`, or from a function."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import BadInput
from .agent.function import Function
from .base import Model
from .extras import require
from .hosted import HOSTED as HOSTED
from .local.threads import load_torch
from .simulated import REFERENCE, Simulated

_SPECS = "ref:reader, ref:copier, ref:random, hf:NAME_OR_FOLDER, anthropic:NAME, openai:NAME or server:NAME"


def open_model(
    model: str | Model | Callable[..., Any], choices: Sequence[str], usual_readout: str, **options: Any
) -> Model:
    """A spec takes the options of `_from_spec`, a function those of `Function`, and a Model none."""
    if isinstance(model, Model):
        _taken(options, lambda: None, model.name)
        return model
    if callable(model):
        return Function(model, **_taken(options, Function, "A function"))
    return _from_spec(str(model), choices, usual_readout, **_taken(options, _from_spec, str(model)))


def _taken(options: Mapping[str, Any], taker: Callable[..., Any], who: str) -> dict[str, Any]:
    known = inspect.signature(taker).parameters
    if unknown := [name for name in options if name not in known]:
        raise BadInput(f"{who} takes no {unknown[0]}.")
    return dict(options)


def _from_spec(
    spec: str,
    choices: Sequence[str],
    usual_readout: str,
    *,
    readout: str | None = None,
    settings: Mapping[str, Any] | None = None,
    thinking: bool = False,
    base_url: str | None = None,
    price: Sequence[float] | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
) -> Model:
    kind, _, name = spec.partition(":")
    if not name or kind not in ("ref", "hf", *HOSTED) or (kind == "ref" and name not in REFERENCE):
        raise BadInput(f"Unknown model {spec!r}. A model is {_SPECS}.")
    if readout not in (None, "exact", "sample"):
        raise BadInput(f"The readout must be 'exact' or 'sample', not {readout!r}.")
    if readout == "exact" and not choices:
        raise BadInput(f"The exact readout needs a list of answers. Use 'sample' with {spec}.")
    # The study's 8 tokens, or what the longest answer could need.
    reply_tokens = max(8, max(len(choice.encode()) for choice in choices) // 2 + 4) if choices else 128
    if kind in HOSTED:
        return HOSTED[kind](
            spec,
            reply_tokens=reply_tokens,
            readout=readout,
            settings=settings,
            thinking=thinking,
            base_url=base_url,
            price=price,
            concurrency=concurrency,
            timeout=timeout,
        )
    given: dict[str, Any] = {
        "thinking": thinking or None,
        "base URL": base_url,
        "price": price,
        "concurrency": concurrency,
        "timeout": timeout,
    }
    given["settings"] = (settings or None) if kind == "ref" else None
    if unused := [option for option, value in given.items() if value is not None]:
        raise BadInput(f"{spec} runs here, and takes no {unused[0]}.")
    readout = readout or (usual_readout if choices else "sample")
    if kind == "ref":
        return Simulated(spec, REFERENCE[name], readout)
    load_torch()
    for module in ("transformers", "accelerate"):
        require(module, "local")
    from .local.model import Local

    return Local(name, readout, dict(settings or {}), reply_tokens, choices)
