"""Models, from a spec such as `hf:Qwen/Qwen3-4B-Instruct-2507`."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..designs import whole
from ..errors import BadInput
from ..plain import plain
from .base import Model
from .cost import price_of
from .extras import require
from .providers import Anthropic, OpenAI, Server
from .simulated import REFERENCE, Simulated

HOSTED = {"anthropic": Anthropic, "openai": OpenAI, "server": Server}
_SPECS = "ref:reader, ref:copier, ref:random, hf:NAME_OR_FOLDER, anthropic:NAME, openai:NAME or server:NAME"


def open_model(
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
) -> Model:
    kind, _, name = str(spec).partition(":")
    if not name or kind not in ("ref", "hf", *HOSTED) or (kind == "ref" and name not in REFERENCE):
        raise BadInput(f"Unknown model {spec!r}. A model is {_SPECS}.")
    if readout not in (None, "exact", "sample"):
        raise BadInput(f"The readout must be 'exact' or 'sample', not {readout!r}.")
    if readout == "exact" and (kind in HOSTED or not choices):
        raise BadInput(f"The exact readout needs a local model and a list of answers. Use 'sample' with {spec}.")
    # The study's 8 tokens, or what the longest answer could need.
    reply_tokens = max(8, max(len(choice.encode()) for choice in choices) // 2 + 4) if choices else 128
    if kind in HOSTED:
        rates = price_of(spec, price)
        if rates is None and kind != "server":
            raise BadInput(f"No price is known for {spec}. Give --price IN,OUT in dollars per million tokens.")
        usual = 8 if kind == "server" else 16
        return HOSTED[kind](
            spec, settings=plain(settings or {}), thinking=thinking, reply_tokens=reply_tokens, base_url=base_url,
            price=rates, concurrency=whole("concurrency", usual if concurrency is None else concurrency, 1, 512),
        )  # fmt: skip
    given = {"thinking": thinking, "base URL": base_url, "price": price, "concurrency": concurrency}
    if unused := [option for option, value in {**given, "settings": kind == "ref" and settings}.items() if value]:
        raise BadInput(f"{spec} runs here, and takes no {unused[0]}.")
    readout = readout or (usual_readout if choices else "sample")
    if kind == "ref":
        return Simulated(spec, REFERENCE[name], readout)
    for module in ("torch", "transformers", "accelerate"):
        require(module, "local")
    from .local import Local

    return Local(name, readout, dict(settings or {}), reply_tokens)
