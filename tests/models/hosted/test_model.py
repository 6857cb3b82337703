"""A hosted model sends the right request in each API, reads the response, and saves the settings that it used."""

import json
from dataclasses import replace

import pytest

import lib
from benchmarks.loopback import Loopback, Reply, schema_of
from tests.support.helpers import saved_lines
from tests.support.loopback_runs import GPT, HAIKU, MODELS, ONE_SEED, SERVER, run


@pytest.mark.parametrize(
    ("model", "options", "sent"),
    [
        (HAIKU, {}, {"thinking": {"type": "disabled"}, "max_tokens": 32}),
        ("anthropic:claude-sonnet-5-5", {}, {"thinking": {"type": "between_tools"}, "max_tokens": 32}),
        (HAIKU, {"thinking": True}, {"thinking": {"type": "adaptive"}, "max_tokens": 4096}),
        (
            "anthropic:new",
            {"price": (1, 2), "settings": {"temperature": 0.5}},
            {"temperature": 0.5, "max_tokens": 4096},
        ),
        (GPT, {}, {"reasoning": {"effort": "none"}, "max_output_tokens": 32, "store": False}),
        (
            "openai:new",
            {"price": (1, 2), "settings": {"reasoning": {"effort": "low"}, "store": None}},
            {"reasoning": {"effort": "low"}, "max_output_tokens": 4096},
        ),
        (
            SERVER,
            {"settings": {"seed": None, "top_k": 0}},
            {"temperature": 0.8, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1, "max_tokens": 16}
            | {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}},
        ),
        (
            SERVER,
            {"settings": {"seed": None, "min_p": None, "reasoning_effort": "low"}},
            {"temperature": 0.8, "top_p": 1, "top_k": -1, "repetition_penalty": 1, "max_tokens": 16}
            | {"reasoning_effort": "low"},
        ),
    ],
)
def test_the_settings_that_are_sent_are_the_ones_that_are_saved(server, tmp_path, model, options, sent):
    table = run(server, model, ONE_SEED, tmp_path, **options)
    body = server.seen[-1].body
    no_settings = {"model", "messages", "system", "input", "instructions", "service_tier"}
    assert {name: body[name] for name in body.keys() - no_settings} == sent
    assert {
        name: value for name, value in saved_lines(tmp_path)[0]["setup"]["settings"].items() if name != "base_url"
    } == sent
    assert set(table.status) == {"ok"} and set(table.prompt) == {seen.prompt for seen in server.seen}


@pytest.mark.parametrize("model", MODELS)
def test_refused_cut_off_and_unreadable_replies_get_different_statuses(server, model):
    endings = iter([None, Reply("No.", "refusal"), Reply("The", "length"), Reply("Plum, as", "length"), Reply("")])

    def script(n, prompt):
        if schema_of(server.seen[n - 1].body):  # asked again, for the name alone
            return Reply("Plum" if "Plum, as" in prompt else "")
        return next(endings, None)

    server.script = script
    table = run(server, model, override="pilot")
    assert {**table.status[table.status != "ok"].value_counts()} == {"refused": 1, "cut_off": 1, "unreadable": 1}
    assert list(table.answer[table.reply == "Plum, as"]) == ["Plum"]
    assert table["info"][0].overrides == ["pilot"]


@pytest.mark.parametrize("model", MODELS)
def test_the_chat_format_is_sent_as_separate_messages(server, model):
    plan = lib.design(ONE_SEED, sizes=[4], conditions=["true"], orders=1)
    table = run(server, model, plan, template="chat", override="pilot")
    body = max(server.seen, key=lambda seen: len(seen.prompt)).body  # the other call has no memory
    chat = [message for message in body.get("messages") or body["input"] if message["role"] != "system"]
    assert [message["role"] for message in chat] == ["user", "assistant"] * 4 + ["user"]
    assert all(message["content"] in table.prompt[table.k == 4].iloc[0] for message in chat)


def test_a_workspace_is_named_in_a_header(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_made_up")
    run(server, HAIKU, ONE_SEED)
    assert {seen.headers["anthropic-workspace-id"] for seen in server.seen} == {"wrkspc_made_up"}


@pytest.mark.parametrize("model", [HAIKU, GPT])
def test_an_address_from_the_environment_is_recorded(server, tmp_path, monkeypatch, model):
    first = run(server, model, ONE_SEED, tmp_path)
    with Loopback() as other:
        monkeypatch.setenv(f"{model.partition(':')[0].upper()}_BASE_URL", other.url)
        second = run(other, model, ONE_SEED, tmp_path)
        other.shutdown()
    assert [json.loads(table.settings[0])["base_url"] for table in (first, second)] == [server.url, other.url]
    assert len(other.seen) == len(server.seen)


def test_runs_saved_by_an_earlier_release_are_still_continued(server):
    model = lib.Study(GPT).model
    unrecorded = {name: value for name, value in model.settings.items() if name != "base_url"}
    model.resume([replace(model.model_info, settings=unrecorded)])
    assert model.settings["base_url"] == server.url  # today, such a card is the vendor's own
    price = {"input": 2, "output": 10, "cache_read": 0.2, "cache_write": 2.5}
    for settings in (unrecorded, {**unrecorded, "base_url": server.url, "timeout": 5}):
        model.resume([replace(model.model_info, settings=settings, price=price, lacks_address=True)])
        assert model.model_info.settings == settings


def test_timeout_and_concurrency_given_as_settings_act_as_options_and_are_not_saved(server):
    usual = lib.Study(GPT).model
    model = lib.Study(GPT, settings={"timeout": 7, "concurrency": 3}).model
    assert (model.timeout, model.concurrency, model.model_info, model.sent_settings) == (
        7,
        3,
        usual.model_info,
        usual.sent_settings,
    )
