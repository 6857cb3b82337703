"""An option that a model doesn't take is refused, and never silently dropped."""

import pytest

import lib
from tests.support.tickets import reader


@pytest.mark.parametrize("value", [0, None, False, ""])
def test_an_unknown_option_is_refused_whatever_its_value(value):
    for model in ("ref:reader", reader):
        with pytest.raises(lib.BadInput, match="temperature"):
            lib.dry_run(model, temperature=value)
