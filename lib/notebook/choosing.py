"""This module holds the panel that chooses a run: the model, what it may spend, and the design."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import ipywidgets as widgets

from ..conditions import CONDITIONS, CustomCondition, condition_name
from ..conversions import format_dollars
from ..errors import BadInput, Stopped
from ..models import HOSTED_MODELS
from ..prompts import Template, template_for
from ..reporting.names import join_with_and
from ..reporting.terms import condition_in_words
from ..routing import Routing
from ..running.cost_estimate import CostEstimate
from ..schema import designs
from ..schema.designs import DESIGNS, FIXED_ONLY, Design
from ..studies.study import Study
from ..task import Task
from . import run_fields
from .buttons import quoted
from .chosen_study import ChosenStudy
from .fields import Field, as_field
from .panels import Panel
from .run_fields import AUTOMATIC, CAP_LABEL, OVERRIDES, PRICE_LABEL, SETTINGS_LABEL, model_option, preset
from .workspace import QWEN, SMALL_MODEL, folder, has_gpu, on_colab

NO_GPU = "There is no GPU here. To get one on Colab, choose Runtime > Change runtime type > T4 GPU, and run all again."
_LANGUAGE_MODELS = (*HOSTED_MODELS, "hf")
# These widgets are shown only for some kinds of model. A model's kind is the part of its name before the colon.
_SHOWN_FOR: dict[str, Collection[str]] = {
    **dict.fromkeys(("cap", "price", "thinking", "timeout", "concurrency", "override_swapped_model"), HOSTED_MODELS),
    **dict.fromkeys(("settings", "override_pilot", "override_no_memory"), _LANGUAGE_MODELS),
    "base_url": ["server"],
    "quantize": ["hf"],
    "readout": ["ref", "hf", "openai", "server"],  # Anthropic's models give no probabilities.
}
# These are options of the run, and would be a mistake among the settings that are sent to the model.
_RUN_OPTIONS = {"timeout", "concurrency", "base_url", "price", "cap", "readout"}


def default_model() -> str:
    """Return the local model that suits this machine."""
    return QWEN if has_gpu() else SMALL_MODEL


def choices(*names: str, experiment: str = "fixed", name: str | None = None, **extras: Any) -> "Choices":
    """Return a panel that chooses a model, and the parts of the design that `names` lists.

    The names can be any of design_name, format, size, trials, seeds, orders, conditions and readout. `experiment` is
    "fixed" (fixed memory), "loop" (the agent loop) or "both" (as in the original study). The values are saved under
    `name`, which defaults to the experiment. Any other keyword sets a widget's default, as `seeds=24` does, or adds a
    widget or a `Field` of your own.
    """
    return Choices.get_or_create(name or experiment).offer(names, experiment, extras)


class Choices(Panel):
    """This panel chooses a model and a design, and turns its values into the arguments of a run."""

    reset_label = "Reset the model and run settings"
    _last_study: tuple[object, Study] | None = None  # with the arguments that it was made from

    def offer(self, keys: Sequence[str], experiment: str, extras: dict[str, Any]) -> Self:
        """Lay out the model's widgets and those in `keys`. `extras` holds default values and further widgets."""
        self.experiment = experiment
        # This identifies the run that was stopped. Until it is retried or a button starts a run, no other run starts.
        self.stopped_run: object = None
        first_design = preset("DESIGN", _default_design(experiment)) if "design_name" in keys else "quick"
        self._suggested = _suggested_values(designs.design(first_design), experiment, hosted=False)
        model_fields = run_fields.model_fields(extras.pop("model", None) or default_model())
        fields = model_fields | self._design_fields(keys, extras) | run_fields.model_setting_fields()
        fields["override_no_memory"].widget.value = self._suggested["override_no_memory"]
        if unknown := [key for key in (*keys, *extras) if key not in fields]:
            raise BadInput(f"There is no widget called {unknown[0]!r}. help(notebook.choices) lists the names.")
        if "seeds" in keys and preset("SEEDS"):
            fields["seeds"].widget.value = int(preset("SEEDS"))
        return self.lay_out(**fields)

    def more(
        self, *names: str, name: str = "more", own: Sequence[CustomCondition] = (), topic: str = "", **extras: Any
    ) -> "ExtraChoices":
        """Return a further panel for one section of a notebook. Its widgets start at the chosen design's values.

        `own` lists condition functions of your own, which join the list of conditions and start out chosen. `topic`
        is added to the labels of the panel's buttons. The other arguments are as in `choices`.
        """
        panel = ExtraChoices.get_or_create(f"{self.key} {name}")
        panel.parent = self
        panel.topic = topic
        panel.custom_conditions = {condition_name(function): function for function in own}
        fields = self._design_fields(names, extras)
        if own:
            if "conditions" not in fields:
                raise BadInput('Your own conditions need the list of conditions: choice.more("conditions", own=[...]).')
            _add_custom_conditions(fields["conditions"].widget, list(panel.custom_conditions))
        labels = join_with_and(field.label.lower() for field in fields.values())
        panel.reset_label = panel.with_topic(f"Reset the {labels}")
        return panel.lay_out(**fields)

    @property
    def model_kind(self) -> str:
        """Return the part of the model's name before the colon, such as "hf"."""
        return str(self.model.partition(":")[0])

    @property
    def is_paid(self) -> bool:
        """Return whether calls to the chosen model cost money."""
        if self.model_kind == "server":
            return any(self._prices() or ())
        return self.model_kind in ("anthropic", "openai")

    @property
    def options(self) -> dict[str, Any]:
        """Return the keyword arguments for `lib.run`, from the widgets that apply to this kind of model."""
        options: dict[str, Any] = {}
        if "readout" in self.widgets and self.model_kind != "anthropic":
            options["readout"] = self.readout
        if self.model_kind in _LANGUAGE_MODELS:
            options["settings"] = self._model_settings()
            ticked = [key for key in OVERRIDES if self.value[key]]
            options["override"] = [key.removeprefix("override_").replace("_", "-") for key in ticked]
        if self.model_kind in HOSTED_MODELS:
            options["thinking"] = self.thinking
            options["price"] = self._prices()
            options["cap"] = self.cap if self.is_paid else None
            options |= {key: self.value[key] for key in ("timeout", "concurrency") if self.value[key] != AUTOMATIC}
        if self.model_kind == "server":
            options["base_url"] = self.base_url.strip()
        return options

    def study(self, task: Task, design: Design, template: Template | str | None = None, out: str = "study") -> Study:
        """Return a `lib.Study` of the chosen model, which saves its calls in the results folder under `out`.

        The same object is returned while the arguments stay the same, so that a view and a run share it.
        """
        arguments = dict(model=self.model, task=task, design=design, template=template, out=folder(out), **self.options)
        identity = arguments | {"task": task.about}
        if self._last_study is None or self._last_study[0] != identity:
            with self.naming_widgets():
                self._last_study = identity, ChosenStudy(self.guarding_calls, **arguments)
        return self._last_study[1]

    @contextmanager
    def guarding_calls(self, quote: Callable[[], CostEstimate]) -> Iterator[None]:
        """Refuse paid calls that have no spending cap, and add the notebook's own advice to the block's errors.

        Every call on these choices is made inside this block, whether from a cell or from a button.
        """
        with self.naming_widgets():
            if self.is_paid and not self.cap > 0:
                estimate = quote()
                if estimate.calls:
                    raise BadInput(
                        f"Nothing was run, because {self.model} costs money and no spending cap is set. "
                        f"The estimate is: {estimate}. Set {quoted(CAP_LABEL)} to run it."
                    )
            try:
                yield
            except Stopped as stop:
                override = f"override_{stop.guard}".replace("-", "_")
                if override in self.fields:
                    self.fields[override].set_visible(True)
                raise
            except BadInput as error:
                model_does_not_fit = " GB " in str(error)  # Only the message tells this error from the others.
                if model_does_not_fit and self._needs_colab_gpu and NO_GPU not in str(error):
                    error.args = (f"{error}\n{NO_GPU}",)
                raise

    def adjust(self, changed: str | None) -> None:
        """Add a typed model to the list, follow the design, and show only the widgets that apply to the model."""
        if changed == "other" and self.other.strip():
            self._choose_typed_model(self.other.strip())
        moved = self._follow_design()
        if moved and changed == "design_name":
            labels = ", ".join(quoted(self.fields[key].label) for key in moved)
            self.notice = f"These widgets were changed to suit the {self.design_name} design: {labels}."
        for key in _SHOWN_FOR.keys() & self.fields:
            # An unticked override stays hidden until its check has stopped a run.
            is_unused_override = key in OVERRIDES and not self.value[key]
            self.fields[key].set_visible(self.model_kind in _SHOWN_FOR[key] and not is_unused_override)

    def describe(self) -> str:
        """Return the job's status, followed by any advice on the spending cap or the GPU."""
        lines = [super().describe()]
        if self.is_paid and self.cap > 0:
            lines.append(f"The spending cap of this results folder is {format_dollars(self.cap)}.")
        elif self.is_paid:
            lines.append(f"This model costs money. Set {quoted(CAP_LABEL)} to run it.")
        if self.experiment == "both" and not has_gpu():
            lines.append(f"{NO_GPU} For now, this runs the {self._suggested['design_name']} design on {self.model}.")
        elif self._needs_colab_gpu:
            lines.append(NO_GPU)
        return "\n".join(lines)

    @property
    def _needs_colab_gpu(self) -> bool:
        return self.model_kind == "hf" and on_colab() and not has_gpu()

    def _choose_typed_model(self, model: str) -> None:
        model_list = self.widgets["model"]
        if model not in [value for _, value in model_list.options]:
            model_list.options = [*model_list.options, model_option(model)]
        model_list.value = model
        self.widgets["other"].value = ""

    def _follow_design(self) -> list[str]:
        """Set the widgets that the user has left alone to suit the design and model. Return the keys that changed."""
        design = DESIGNS[self.value.get("design_name", "quick")]
        earlier = self._suggested
        self._suggested = _suggested_values(design, self.experiment, self.model_kind in HOSTED_MODELS)
        left_alone = [key for key in earlier if self.value.get(key) == earlier[key]]
        moved = [key for key in left_alone if self._suggested[key] != earlier[key]]
        for key in moved:
            self.widgets[key].value = self._suggested[key]
        return moved

    def _design_fields(self, keys: Sequence[str], extras: dict[str, Any]) -> dict[str, Field]:
        """Return the widgets among `extras`, followed by the standard widgets that `keys` asks for."""
        format = template_for(Routing().about, preset("FORMAT") or None).name
        conditions = [name for name in CONDITIONS if self.experiment != "loop" or name not in FIXED_ONLY]
        standard = run_fields.design_fields(format, conditions)
        custom = {key: as_field(extra) for key, extra in extras.items() if isinstance(extra, Field | widgets.Widget)}
        for key, value in (self._suggested | extras).items():
            if key in standard and key not in custom:
                standard[key].widget.value = value
        return custom | {key: field for key, field in standard.items() if key in keys}

    def _restore(self, values: dict[str, Any]) -> None:
        # The saved model may not be in the list, so it is restored as if it had been typed.
        super()._restore(values | {"other": values.get("model", "")})

    def _model_settings(self) -> dict[str, Any]:
        try:
            settings = dict(json.loads(self.settings or "{}"))
        except (ValueError, TypeError):
            raise BadInput(f'{quoted(SETTINGS_LABEL)} must be a JSON object, such as {{"max_tokens": 64}}.') from None
        if misplaced := sorted(settings.keys() & _RUN_OPTIONS):
            raise BadInput(
                f"{quoted(SETTINGS_LABEL)} are sent to the model, but {misplaced[0]} is an option of the run. "
                f"Take it out of the settings, and use {misplaced[0]}=."
            )
        if self.model_kind == "hf" and self.quantize != "full":
            settings["quantize"] = self.quantize
        return settings

    def _prices(self) -> list[float] | None:
        if not self.price.strip():
            return None
        try:
            return [float(price) for price in self.price.split(",")]
        except ValueError:
            raise BadInput(
                f"{quoted(PRICE_LABEL)} must be two numbers, such as 1,5: the dollars per million input tokens and per "
                "million output tokens."
            ) from None


class ExtraChoices(Panel):
    """This panel adds widgets to a `Choices` panel, for one section of a notebook."""

    custom_conditions: dict[str, CustomCondition]  # the user's condition functions, by name

    @property
    def conditions(self) -> tuple[str | CustomCondition, ...]:
        """Return the chosen conditions as `lib.design` takes them: names for ours, and functions for the user's."""
        chosen = self.__getattr__("conditions")  # This reads the widget, whose key this property hides.
        return tuple(self.custom_conditions.get(name, name) for name in chosen)

    @property
    def value(self) -> dict[str, Any]:
        """Return the values and the names of the user's conditions, so that one added later can start out chosen."""
        return super().value | {"own": list(self.custom_conditions)}

    def _restore(self, values: dict[str, Any]) -> None:
        if "conditions" in values:
            known_earlier = values.get("own", ())
            removed = [name for name in known_earlier if name not in self.custom_conditions]
            added = [name for name in self.custom_conditions if name not in known_earlier]
            still_chosen = [name for name in values["conditions"] if name not in removed]
            values = values | {"conditions": (*still_chosen, *added)}
        super()._restore(values)


def _add_custom_conditions(condition_list: widgets.SelectMultiple, names: list[str]) -> None:
    chosen = condition_list.value  # Setting the options clears it.
    condition_list.options = [
        *condition_list.options,
        *((f"{condition_in_words(name)} (your own)", name) for name in names),
    ]
    condition_list.value = (*chosen, *names)
    condition_list.rows = len(condition_list.options)


def _default_design(experiment: str) -> str:
    if not has_gpu():
        return "quick"
    return "published" if experiment == "both" else "balanced"


def _suggested_values(design: Design, experiment: str, hosted: bool) -> dict[str, Any]:
    """Return the widget values that go with a design, by the widgets' keys."""
    is_loop = experiment == "loop"
    return {
        "design_name": design.name,
        "seeds": len(design.loop_seeds if is_loop else design.seeds),
        "conditions": design.loop_conditions if is_loop else design.conditions,
        "trials": design.trials,
        "readout": "sample" if hosted else design.readout,
        # The original study's Qwen run fails this check: Qwen likes one route name, which is right on those seeds.
        "override_no_memory": experiment == "both" and design.name == "published",
    }
