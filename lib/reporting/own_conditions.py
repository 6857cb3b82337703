"""What the conditions that the experimenter wrote did to accuracy, in words."""

from collections.abc import Iterator

from ..analysis import estimator, validity
from ..analysis.series import Series, tested
from ..plain import counted
from .names import in_order, unit
from .sentences import setting
from .terms import called, is_own


def own_conditions(series: Series) -> tuple[str, ...]:
    """Holds each against true labels, where a headline would be: in a fixed memory, and at the end of the loop."""
    if not series.graded:
        return ()
    return tuple(line for name in in_order(series.conditions) if is_own(name) for line in _lines(series, name))


def _lines(series: Series, name: str) -> Iterator[str]:
    said = set()
    for place, at_place in tested(series, (name, "true")).items():
        _, asked = next(at_place.scopes())
        difference = estimator.contrast(asked.answered(), name, "true")
        if difference is None or place.experiment in said:
            continue
        said.add(place.experiment)
        where = setting(place, [row.trial for row in asked.rows]).capitalize()
        if flaw := validity.broken(validity.behind(asked, series), (name, "true")):
            yield f"{where}, “{called(name)}” can't be compared with true labels, since {flaw.cause}."
            continue
        over = counted(difference.estimate.seeds, unit(series.about, place.k))
        yield (
            f"{where}, accuracy under “{called(name)}” minus accuracy with true labels is {difference.estimate} "
            f"points over {over}."
        )
