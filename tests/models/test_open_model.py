"""Options that a model can't use are refused, with the option named, before any call is made."""

import pytest

import lib
from tests.support.loopback_runs import GPT, HAIKU, SERVER, SMALL


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("openai:unlisted", {}, "No price is known"),
        (HAIKU, {}, "ANTHROPIC_API_KEY"),
        (SERVER, {}, "--base-url"),
        (SERVER, {"base_url": "localhost:8000"}, "must look like"),
        (HAIKU, {"readout": "exact"}, "gives none"),
        (GPT, {"readout": "exact", "thinking": True}, "thinking"),
        (GPT, {"readout": "exact", "settings": {"reasoning": {"effort": "low"}}}, "effort none"),
        (GPT, {"settings": {"reply_start": "Route:"}}, "reply_start"),
        (GPT, {"timeout": 0}, "timeout must be"),
        (GPT, {"cap": float("nan")}, "cap"),
        *[(GPT, {"price": price}, "two numbers") for price in ((1,), 5, "25", ("2", "10"))],
        (GPT, {"settings": {"base_url": "http://localhost:1/v1"}}, "address in --base-url"),
        (GPT, {"settings": {"api_key": "x"}}, "api_key.*environment"),
        ("ref:reader", {"settings": {"temperature": 1}}, "takes no settings"),
    ],
)
def test_bad_options_are_refused_before_any_call(model, options, cause):
    with pytest.raises(lib.BadInput, match=cause):
        lib.run(model, SMALL, **options)
