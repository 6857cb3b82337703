"""The choices of a run: a model, what it may spend, and the shape of the design."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import ipywidgets as widgets

from ..conditions import CONDITIONS, OwnCondition, name_of
from ..errors import BadInput, Stopped
from ..models import HOSTED
from ..plain import dollars
from ..prompts import FORMATS, Template, template_for
from ..reporting.terms import called
from ..routing import Routing
from ..running.budget import Work
from ..schema import designs
from ..schema.designs import DESIGNS, FIXED_ONLY, HEADLINE_SIZE, MAX_SIZE, Design
from ..studies.study import Study
from ..task import Task
from .chosen_study import ChosenStudy
from .panels import Panel, slider, text_box
from .workspace import QWEN, SMALL_MODEL, folder, has_gpu, on_colab

MODELS = (SMALL_MODEL, "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct", QWEN, "anthropic:claude-haiku-5-5", "openai:gpt-6-sol")
REFERENCES = ("ref:reader", "ref:copier", "ref:random")
OVERRIDES = {
    "override_pilot": "Go on if the pilot fails",
    "override_no_memory": "Go on if it beats chance with no memory",
    "override_swapped_model": "Go on if the service swaps the model",
}
# The kinds of model that a control is shown for. Anthropic's give no probabilities, and so have one readout.
_ONLY_FOR = {
    **dict.fromkeys(("cap", "price", "thinking", "timeout", "concurrency", "override_swapped_model"), HOSTED),
    **dict.fromkeys(("settings", "override_pilot", "override_no_memory"), (*HOSTED, "hf")),
    "base_url": ["server"],
    "quantize": ["hf"],
    "readout": ["ref", "hf", "openai", "server"],
}
USUAL = "usual"
NO_GPU = "There is no GPU here. To get one on Colab, choose Runtime > Change runtime type > T4 GPU, and run all again."


def preset(name: str, usual: Any) -> Any:
    """A widget's first value. `make study MODEL=...` and the like set these."""
    return os.environ.get(f"REWARDFLIP_{name}") or usual


def usual_model() -> str:
    return QWEN if has_gpu() else SMALL_MODEL


def choices(*names: str, experiment: str = "fixed", name: str | None = None, **usual: Any) -> "Choices":
    """Widgets for the model, and for any of design_name, format, size, trials, seeds, orders, conditions and readout.

    `experiment` is "fixed", "loop" or "both". They are kept under `name`, or else under that.
    `usual` sets first values, or adds widgets.
    """
    return Choices.named(name or experiment).offer(names, experiment, usual)


class Choices(Panel):
    _opened: tuple[object, Study] | None = None

    def offer(self, names: Sequence[str], experiment: str, usual: dict[str, Any]) -> Self:
        self.experiment = experiment
        self.halted: object = None  # the run that was stopped, until Run all or a button starts afresh
        plan = "quick" if not has_gpu() else "published" if experiment == "both" else "balanced"
        plan = preset("DESIGN", plan) if "design_name" in names else "quick"
        self._suited = _suited(designs.design(plan), experiment, hosted=False)
        model, service = _model_controls(usual.pop("model", None) or usual_model())
        service["override_no_memory"].value = self._suited["override_no_memory"]
        controls = model | self._design_controls(names, usual) | service
        if unknown := [name for name in (*names, *usual) if name not in controls]:
            raise BadInput(f"There is no choice {unknown[0]!r} here. See help(notebook.choices).")
        if "seeds" in names:
            controls["seeds"].value = int(preset("SEEDS", controls["seeds"].value))
        return self.lay_out(**controls)

    def more(self, *names: str, name: str = "more", own: Sequence[OwnCondition] = (), **usual: Any) -> Panel:
        """Further widgets, for a section of the notebook. They begin as the chosen design has them.

        `own` are conditions of your own. They join the list of conditions, and are chosen until you leave them out.
        """
        panel = _More.named(f"{self.kept_as} {name}")
        panel.parent, panel.own = self, {name_of(function): function for function in own}
        controls = self._design_controls(names, usual)
        if own:
            if "conditions" not in controls:
                raise BadInput('Conditions of your own need the list: choice.more("conditions", own=[...]).')
            listed, chosen = controls["conditions"], controls["conditions"].value
            listed.options = [*listed.options, *((f"{called(name)} (your own)", name) for name in panel.own)]
            listed.value, listed.rows = (*chosen, *panel.own), len(listed.options)
        return panel.lay_out(**controls)

    @property
    def kind(self) -> str:
        return str(self.model.partition(":")[0])

    @property
    def paid(self) -> bool:
        return self.kind in ("anthropic", "openai") or (self.kind == "server" and any(self._price() or ()))

    @property
    def options(self) -> dict[str, Any]:
        """For `lib.run`, from the controls that apply to this kind of model."""
        options = {"readout": self.readout} if "readout" in self.controls and self.kind != "anthropic" else {}
        if self.kind not in (*HOSTED, "hf"):
            return options
        try:
            settings = dict(json.loads(self.settings or "{}"))
        except (ValueError, TypeError):
            raise BadInput('“Settings” must be a JSON object, such as {"max_tokens": 64}.') from None
        if ours := sorted(settings.keys() & {"timeout", "concurrency", "base_url", "price", "cap", "readout"}):
            raise BadInput(f"“Settings” go to the model, so take {ours[0]} out of them, and use {ours[0]}=.")
        guards = [name.removeprefix("override_").replace("_", "-") for name in OVERRIDES if self.value[name]]
        options |= {"settings": settings, "override": guards}
        if self.kind == "hf" and self.quantize != "full":
            settings["quantize"] = self.quantize
        if self.kind in HOSTED:
            options |= {"thinking": self.thinking, "price": self._price(), "cap": self.cap if self.paid else None}
            options |= {name: self.value[name] for name in ("timeout", "concurrency") if self.value[name] != USUAL}
        return options | ({"base_url": self.base_url.strip()} if self.kind == "server" else {})

    def study(self, task: Task, design: Design, template: Template | str | None = None, out: str = "study") -> Study:
        """A `lib.Study` of the chosen model, saved in the results folder under `out`.

        It is the same one for as long as the arguments are, so that a view and a run share it.
        """
        arguments = dict(model=self.model, task=task, design=design, template=template, out=folder(out), **self.options)
        key = arguments | {"task": task.about}
        if self._opened is None or self._opened[0] != key:
            with self.speaking():
                self._opened = key, ChosenStudy(self.calling, **arguments)
        return self._opened[1]

    @contextmanager
    def calling(self, quote: Callable[[], Work]) -> Iterator[None]:
        """Every call on these choices is made within this, from a cell or from a button."""
        with self.speaking():
            if self.paid and not self.cap > 0 and (work := quote()).calls:
                raise BadInput(f"{self.model} costs money and no cap is set, so nothing was run: {work}. Set cap=.")
            try:
                yield
            except Stopped as stop:
                if override := self.controls.get(f"override_{stop.guard}".replace("-", "_")):
                    override.layout.display = None
                raise
            except BadInput as error:
                if self._wants_a_gpu and " GB " in str(error) and NO_GPU not in str(error):  # it doesn't fit
                    error.args = (f"{error}\n{NO_GPU}",)
                raise

    @property
    def _wants_a_gpu(self) -> bool:
        return self.kind == "hf" and on_colab() and not has_gpu()

    def adjust(self, name: str | None) -> None:
        if name == "other" and (spec := self.other.strip()):
            model = self.controls["model"]
            model.options = list(dict.fromkeys([*model.options, spec]))
            model.value, self.controls["other"].value = spec, ""
        # What the reader has chosen stays. The rest follows the design and the model, and is named.
        plan = DESIGNS[self.value.get("design_name", "quick")]
        before, self._suited = self._suited, _suited(plan, self.experiment, self.kind in HOSTED)
        moved = [n for n, value in self._suited.items() if self.value.get(n) == before[n] != value]
        for control in moved:
            self.controls[control].value = self._suited[control]
        if moved and name == "design_name":
            labels = ", ".join(f"“{self.controls[control].description}”" for control in moved)
            self.notice = f"Changed to suit the {plan.name} design: {labels}."
        for control in _ONLY_FOR.keys() & self.controls:
            # An override is out of sight until its check has stopped a run.
            shown = self.kind in _ONLY_FOR[control] and (control not in OVERRIDES or self.value[control])
            self.controls[control].layout.display = None if shown else "none"

    def describe(self) -> str:
        lines = [super().describe()]
        if self.paid:
            lines.append(f"The folder's cap is {dollars(self.cap)}." if self.cap > 0 else "Set “Cap ($)” to run it.")
        if self.experiment == "both" and not has_gpu():
            lines.append(f"{NO_GPU} As it is, this runs the {self._suited['design_name']} design on {self.model}.")
        elif self._wants_a_gpu:
            lines.append(NO_GPU)
        return "\n".join(lines)

    def _design_controls(self, names: Sequence[str], usual: dict[str, Any]) -> dict[str, Any]:
        format = template_for(Routing().about, preset("FORMAT", None)).name
        conditions = [(called(n), n) for n in CONDITIONS if self.experiment != "loop" or n not in FIXED_ONLY]
        on_offer = {
            "design_name": widgets.Dropdown(options=list(DESIGNS), description="Design"),
            "format": widgets.Dropdown(options=list(FORMATS), value=format, description="Format"),
            "size": slider("Memory size", HEADLINE_SIZE, 1, MAX_SIZE),
            "trials": slider("Loop length", 1, 1, 240),
            "seeds": slider("Seeds", 1, 1, 96),
            "orders": slider("Orders", 8, 4, 32, step=4),
            "readout": widgets.Dropdown(options=["exact", "sample"], description="Readout"),
            "conditions": widgets.SelectMultiple(options=conditions, rows=len(conditions), description="Conditions"),
        }
        own = {name: given for name, given in usual.items() if isinstance(given, widgets.Widget)}
        for name, value in (self._suited | usual).items():
            if name in on_offer and name not in own:
                on_offer[name].value = value
        return own | {name: control for name, control in on_offer.items() if name in names}

    def _set(self, value: dict[str, Any]) -> None:
        super()._set(value | {"other": value.get("model", "")})  # it may have been typed, and so not be on offer

    def _price(self) -> list[float] | None:
        try:
            return [float(rate) for rate in self.price.split(",")] if self.price.strip() else None
        except ValueError:
            raise BadInput("“Price” is two numbers, IN,OUT, in dollars per million tokens.") from None


class _More(Panel):
    own: dict[str, OwnCondition]

    @property
    def conditions(self) -> tuple[str | OwnCondition, ...]:
        """As `lib.design` takes them."""
        return tuple(self.own.get(name, name) for name in self.__getattr__("conditions"))

    @property
    def value(self) -> dict[str, Any]:
        """It names the reader's own conditions, so that one that is new or renamed can be told from one left out."""
        return super().value | {"own": list(self.own)}

    def _set(self, value: dict[str, Any]) -> None:
        if "conditions" in value:
            earlier = value.get("own", ())
            kept = [name for name in value["conditions"] if name in self.own or name not in earlier]
            value = value | {"conditions": (*kept, *(name for name in self.own if name not in earlier))}
        super()._set(value)


def _suited(plan: Design, experiment: str, hosted: bool) -> dict[str, Any]:
    """The values that go with a design."""
    loop = experiment == "loop"
    return {
        "design_name": plan.name,
        "seeds": len(plan.loop_seeds if loop else plan.seeds),
        "conditions": plan.loop_conditions if loop else plan.conditions,
        "trials": plan.trials,
        "readout": "sample" if hosted else plan.readout,
        # The study's own Qwen run tripped this rule, through a liking for one name on the very same seeds.
        "override_no_memory": experiment == "both" and plan.name == "published",
    }


def _model_controls(usual: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that go first, and those that go last. Each is named after its flag, so that messages can name it."""
    first = preset("MODEL", usual)
    on_offer = list(dict.fromkeys([usual, *MODELS, *REFERENCES, first]))
    model = {
        "model": widgets.Dropdown(options=on_offer, value=first, description="Model"),
        "other": text_box("Or type one", "hf:NAME, anthropic:NAME, openai:NAME, server:NAME"),
    }
    service = {
        "cap": widgets.FloatText(float(preset("CAP", 0)), description="Cap ($)"),
        "price": text_box("Price", "IN,OUT in $ per million tokens, if not listed"),
        "base_url": text_box("Server", "http://localhost:8000/v1", preset("BASE_URL", "")),
        "settings": text_box("Settings", 'JSON, such as {"max_tokens": 64}'),
        "timeout": widgets.Dropdown(options=[USUAL, 30, 120, 300, 600, 1800], description="Timeout (s)"),
        "concurrency": widgets.Dropdown(options=[USUAL, 1, 2, 4, 8, 16, 32], description="Calls at once"),
        "thinking": widgets.Checkbox(description="Let it think"),
        "quantize": widgets.Dropdown(options=["full", "8bit", "4bit"], description="Weights"),
    }
    return model, service | {name: widgets.Checkbox(description=words) for name, words in OVERRIDES.items()}
