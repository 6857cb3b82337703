"""The choices of a run: a model, what it may spend, and the shape of the design."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets

from ..common import designs
from ..common.designs import DESIGNS, FIXED_ONLY, HEADLINE_SIZE, MAX_SIZE
from ..common.notices import say
from ..conditions import CONDITIONS
from ..errors import BadInput
from ..models import HOSTED
from ..plain import dollars
from ..prompts import FORMATS, template_for
from ..routing import Routing
from .panels import Panel, catch_up, kept, slider, text_box
from .workspace import QWEN, SMALL_MODEL, has_gpu

MODELS = (
    SMALL_MODEL,
    "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct",
    QWEN,
    "anthropic:claude-haiku-5-5",
    "openai:gpt-6-sol",
    "ref:reader",
    "ref:copier",
    "ref:random",
)
OVERRIDES = {
    "pilot": "Go on if the pilot fails",
    "no-memory": "Go on if it beats chance with no memory",
    "swapped-model": "Go on if the service swaps the model",
}
NO_GPU = "There is no GPU here. To get one on Colab, choose Runtime > Change runtime type > T4 GPU, and run all again."


def preset(name: str, usual: Any) -> Any:
    """A widget's first value. `make study MODEL=...` and the like set these."""
    return os.environ.get(f"REWARDFLIP_{name}") or usual


def usual_model() -> str:
    return str(preset("MODEL", QWEN if has_gpu() else SMALL_MODEL))


def choices(*names: str, experiment: str = "fixed", name: str | None = None, **usual: Any) -> "Choices":
    """Widgets for the model, and for any of design_name, format, size, trials, seeds, orders, conditions and readout.

    `experiment` is "fixed", "loop" or "both". They are kept under `name`, or else under that.
    `usual` sets first values.
    """
    return kept(name or experiment, lambda: Choices(names, experiment, **usual), (names, experiment, usual))


class Choices(Panel):
    def __init__(self, names: Sequence[str], experiment: str, own: dict[str, Any] | None = None, **usual: Any) -> None:
        self.experiment, self._hosted = experiment, False
        self.subject: Any = None  # the Experiment, or the like, that runs on these choices
        on_offer = _design_controls(experiment)
        model, service = _model_controls(usual.pop("model", None) or usual_model())
        if unknown := [name for name in (*names, *usual) if name not in on_offer | model | service]:
            raise BadInput(f"There is no choice {unknown[0]!r}. Choose from model, {', '.join(on_offer)}.")
        design = {name: control for name, control in on_offer.items() if name in names}
        super().__init__(**model, **design, **(own or {}), **service)
        with self.changing():
            self.adjust("design_name")
        self._set(usual | ({"seeds": int(preset("SEEDS", 0))} if preset("SEEDS", 0) else {}))

    @property
    def kind(self) -> str:
        return str(self.model.partition(":")[0])

    @property
    def paid(self) -> bool:
        return self.kind in ("anthropic", "openai") or (self.kind == "server" and any(self._price() or ()))

    @property
    def options(self) -> dict[str, Any]:
        """For `lib.run`, from the controls that apply to this kind of model."""
        options = {"readout": self.readout} if "readout" in self.controls else {}
        if self.kind not in (*HOSTED, "hf"):
            return options
        try:
            settings = dict(json.loads(self.settings or "{}"))
        except (ValueError, TypeError):
            raise BadInput('“Settings” must be a JSON object, such as {"max_tokens": 64}.') from None
        options |= {"settings": settings, "override": [name for name in OVERRIDES if self.value[_override(name)]]}
        if self.kind == "hf" and self.quantize != "full":
            settings["quantize"] = self.quantize
        if self.kind in HOSTED:
            options |= {"thinking": self.thinking, "price": self._price(), "cap": self.cap if self.paid else None}
        if self.kind == "server":
            options["base_url"] = self.base_url.strip()
        return options

    def adjust(self, name: str) -> None:
        if name == "other" and self.other.strip():
            self._offer_model(self.other.strip())
            self.controls["model"].value, self.controls["other"].value = self.other.strip(), ""
        hosted, real = self.kind in HOSTED, self.kind in (*HOSTED, "hf")
        shown = dict.fromkeys(("cap", "price", "thinking", _override("swapped-model")), hosted)
        shown |= dict.fromkeys(("settings", _override("pilot"), _override("no-memory")), real)
        for control, visible in (shown | {"base_url": self.kind == "server", "quantize": self.kind == "hf"}).items():
            self.controls[control].layout.display = None if visible else "none"
        if name == "design_name":
            self._follow_design()
        if readout := self.controls.get("readout"):
            if hosted != self._hosted or self.kind == "anthropic" or name == "design_name":
                readout.value = "sample" if hosted else DESIGNS[self._design_name].readout
            readout.disabled = self.kind == "anthropic"  # it gives no probabilities
        self._hosted = hosted

    def describe(self) -> str:
        lines = [self.subject.describe()] if self.subject else []
        if self.paid:
            cap = f"The folder will never spend over {dollars(self.cap)}."
            lines.append(cap if self.cap > 0 else "Set “Cap ($)” to run it.")
        if self.experiment == "both" and not has_gpu():
            lines.append(f"{NO_GPU} As it is, this runs the {self._design_name} design on {self.model}.")
        return "\n".join(lines)

    def remarks(self) -> list[str]:
        """What else every result on these choices should say."""
        return []

    def inputs(self) -> object:
        return self.value, self.subject.inputs() if self.subject else None

    def hint(self) -> None:
        """Before a run that the reader may not have chosen."""
        if self.kind != "ref" and self.value == self._usual and not preset("MODEL", None):
            say(f"This runs the usual model, {self.model}. For another: interrupt, choose it above, and run again.")

    def start(self, run: Callable[[], object]) -> None:
        """Every run on these choices goes through here, from a cell or from a button."""
        try:
            with self.speaking():
                if self.paid and not self.cap > 0:
                    say(f"{self.model} costs money and no cap is set, so nothing was run. {self.describe()}")
                else:
                    run()
        finally:
            catch_up()

    @property
    def _design_name(self) -> str:
        return str(self.value.get("design_name", "quick"))

    def _follow_design(self) -> None:
        plan, loop = DESIGNS[self._design_name], self.experiment == "loop"
        usual = {
            "seeds": len(plan.loop_seeds if loop else plan.seeds),
            "conditions": plan.loop_conditions if loop else plan.conditions,
            "trials": plan.trials,
            # The study's own Qwen run tripped this rule, through a liking for one name on the very same seeds.
            _override("no-memory"): self.experiment == "both" and plan.name == "published",
        }
        for name in usual.keys() & self.controls.keys():
            self.controls[name].value = usual[name]

    def _offer_model(self, spec: str) -> None:
        dropdown, chosen = self.controls["model"], self.model
        dropdown.options = list(dict.fromkeys([*dropdown.options, spec]))
        dropdown.value = chosen

    def _set(self, value: dict[str, Any]) -> None:
        if isinstance(value.get("model"), str):
            with self.changing():
                self._offer_model(value["model"])
        super()._set(value)

    def _price(self) -> list[float] | None:
        try:
            return [float(rate) for rate in self.price.split(",")] if self.price.strip() else None
        except ValueError:
            raise BadInput("“Price” is two numbers, IN,OUT, in dollars per million tokens.") from None


def _override(guard: str) -> str:
    return f"override_{guard.replace('-', '_')}"


def _model_controls(first: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that go first, and those that go last. Each is named after its flag, so that messages can name it."""
    model = {
        "model": widgets.Dropdown(options=list(dict.fromkeys([*MODELS, first])), value=first, description="Model"),
        "other": text_box("Or type one", "hf:NAME, anthropic:NAME, openai:NAME, server:NAME"),
    }
    service = {
        "cap": widgets.FloatText(float(preset("CAP", 0)), description="Cap ($)"),
        "price": text_box("Price", "IN,OUT in $ per million tokens, if not listed"),
        "base_url": text_box("Server", "http://localhost:8000/v1", preset("BASE_URL", "")),
        "settings": text_box("Settings", 'JSON, such as {"max_tokens": 64}'),
        "thinking": widgets.Checkbox(description="Let it think"),
        "quantize": widgets.Dropdown(options=["full", "8bit", "4bit"], description="Weights"),
    }
    return model, service | {_override(name): widgets.Checkbox(description=words) for name, words in OVERRIDES.items()}


def _design_controls(experiment: str) -> dict[str, Any]:
    usual = "quick" if not has_gpu() else "published" if experiment == "both" else "balanced"
    # Through the library, which explains a wrong name.
    design = designs.design(preset("DESIGN", usual)).name
    format = template_for(Routing().about, preset("FORMAT", None)).name
    conditions = [name for name in CONDITIONS if experiment != "loop" or name not in FIXED_ONLY]
    return {
        "design_name": widgets.Dropdown(options=list(DESIGNS), value=design, description="Design"),
        "format": widgets.Dropdown(options=list(FORMATS), value=format, description="Format"),
        "size": slider("Memory size", HEADLINE_SIZE, 0, MAX_SIZE),
        "trials": slider("Loop length", 1, 1, MAX_SIZE),
        "seeds": slider("Seeds", 1, 1, 96),
        "orders": slider("Orders", 8, 4, 32, step=4),
        "readout": widgets.Dropdown(options=["exact", "sample"], description="Readout"),
        "conditions": widgets.SelectMultiple(options=conditions, rows=len(conditions), description="Conditions"),
    }
