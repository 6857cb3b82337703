"""These tests check that an error never shows a secret. The key here is invented."""

import traceback

import pytest

import lib

TOKEN = "q7Rw2mZx9Lk4Vb8Nc3Hs6Td1"


@pytest.mark.parametrize("kind", [lib.BadInput, lib.Stopped])
def test_an_error_shows_no_secret_nor_do_the_errors_behind_it(kind):
    key = f"sk-{TOKEN}"
    with pytest.raises(kind) as raised:
        try:
            raise ConnectionError(f"sent {key}")
        except ConnectionError as error:
            raise kind(f"The grader raised {error!r}.") from error
    error = raised.value
    assert TOKEN not in "".join([repr(error), *traceback.format_exception(error), *error._render_traceback_()])
    error.args = (f"It was saved in {key}.",)
    assert str(error) == "It was saved in [hidden]."
