"""Choosing a model, and what it may spend."""

import json
import os
from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from ..errors import BadInput
from ..models import HOSTED
from ..notices import say
from ..plain import dollars
from ..running.budget import Work
from .panels import Panel
from .workspace import QWEN, SMALL_MODEL, has_gpu

MODELS = (
    SMALL_MODEL, "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct", QWEN, "anthropic:claude-haiku-5-5", "openai:gpt-6-sol",
    "ref:reader", "ref:copier", "ref:random",
)  # fmt: skip


def preset(name: str, usual: Any) -> Any:
    """A widget's first value. `make study MODEL=...` and the like set these."""
    return os.environ.get(f"REWARDFLIP_{name}") or usual


def usual_model() -> str:
    return str(preset("MODEL", QWEN if has_gpu() else SMALL_MODEL))


def text_box(description: str, placeholder: str, value: str = "") -> Any:
    return widgets.Text(value, description=description, placeholder=placeholder, continuous_update=False)


class ModelPanel(Panel):
    def __init__(self, first: str, extra: Sequence[str] = (), **controls: Any) -> None:
        super().__init__(
            model=widgets.Dropdown(
                options=list(dict.fromkeys([*extra, *MODELS, first])), value=first, description="Model"
            ),
            other=text_box("Or any model", "hf:NAME, anthropic:NAME, openai:NAME, server:NAME"),
            **controls,
            cap=widgets.FloatText(float(preset("CAP", 0)), description="Cap ($)"),
            price=text_box("Price", "IN,OUT in $ per million tokens, if not listed"),
            base_url=text_box("Server", "http://localhost:8000/v1", preset("BASE_URL", "")),
            extra=text_box("Settings", 'JSON, such as {"max_tokens": 64}'),
            thinking=widgets.Checkbox(description="Let it think"),
            quantize=widgets.Dropdown(options=["full", "8bit", "4bit"], description="Weights"),
            past_pilot=widgets.Checkbox(description="Go on if the pilot fails"),
            past_no_memory=widgets.Checkbox(description="Go on if it beats chance with no memory"),
        )
        self.adjust("model")

    @property
    def spec(self) -> str:
        return str(self.other.strip() or self.model)

    @property
    def kind(self) -> str:
        return self.spec.partition(":")[0]

    @property
    def paid(self) -> bool:
        return self.kind in ("anthropic", "openai") or (self.kind == "server" and any(self._price() or ()))

    def adjust(self, name: str) -> None:
        hosted, real = self.kind in HOSTED, self.kind in (*HOSTED, "hf")
        shown = dict.fromkeys(("cap", "price", "thinking"), hosted) | dict.fromkeys(
            ("extra", "past_pilot", "past_no_memory"), real
        )
        for control, visible in (shown | {"base_url": self.kind == "server", "quantize": self.kind == "hf"}).items():
            self.controls[control].layout.display = None if visible else "none"

    def options(self) -> dict[str, Any]:
        """For `run`, from the controls that apply to this kind of model."""
        if self.kind not in (*HOSTED, "hf"):
            return {}
        try:
            settings = dict(json.loads(self.extra or "{}"))
        except (ValueError, TypeError):
            raise BadInput('Settings must be a JSON object, such as {"max_tokens": 64}.') from None
        override = ["pilot"] * self.past_pilot + ["no-memory"] * self.past_no_memory
        if self.kind == "hf":
            return {
                "override": override,
                "settings": settings | ({} if self.quantize == "full" else {"quantize": self.quantize}),
            }
        return {
            "override": override, "settings": settings, "thinking": self.thinking, "price": self._price(),
            "cap": self.cap if self.paid else None,
            "base_url": self.base_url.strip() if self.kind == "server" else None,
        }  # fmt: skip

    def quote(self, work: Work) -> str:
        return f"{work}. " + (
            f"The folder will never spend over {dollars(self.cap)}." if self.cap > 0 else "Set a cap to run it."
        )

    def may_run(self) -> bool:
        if self.paid and not self.cap > 0:
            say(f"{self.spec} costs money and no cap is set, so nothing was run. {self.describe()}")
            return False
        return True

    def _price(self) -> list[float] | None:
        try:
            return [float(rate) for rate in self.price.split(",")] if self.price.strip() else None
        except ValueError:
            raise BadInput("The price is two numbers, IN,OUT, in dollars per million tokens.") from None
