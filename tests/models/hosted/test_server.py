"""A `server:` model adapts to the settings and prefills that its server accepts."""

import json

import pytest

import lib
from benchmarks.loopback import Error, Reply
from tests.support.loopback_runs import KEY, ONE_SEED, SERVER, SMALL, run

OPTIONAL_SETTINGS = {"top_k", "min_p", "repetition_penalty", "reasoning_effort", "chat_template_kwargs"}


def reject_settings(server, unknown, named=True):
    def script(n, prompt):
        if fields := sorted(unknown & server.seen[n - 1].body.keys()):
            return Error(422, f"Unexpected field: {fields[0]}" if named else "Bad request")

    server.script = script


def test_the_sampling_seed_depends_only_on_the_case(server):
    run(server, SERVER, lib.design(SMALL, only="fixed"))
    assert len({seen.body["seed"] for seen in server.seen}) == 2 * 4


@pytest.mark.parametrize(("named", "kept"), [(True, OPTIONAL_SETTINGS - {"top_k", "min_p"}), (False, set())])
def test_settings_that_a_server_rejects_are_neither_sent_nor_saved(server, tmp_path, capsys, named, kept):
    reject_settings(server, {"top_k", "min_p"}, named)
    table = run(server, SERVER, ONE_SEED, tmp_path, price=(1, 1))
    assert set(table.status) == {"ok"} and "top_k, min_p" in capsys.readouterr().err
    assert (
        OPTIONAL_SETTINGS & json.loads(table.settings[0]).keys()
        == OPTIONAL_SETTINGS & server.seen[-1].body.keys()
        == kept
    )
    server.seen.clear()
    assert len(run(server, SERVER, ONE_SEED, tmp_path, price=(1, 1))) == len(table) and not server.seen


def test_a_users_own_setting_is_never_dropped(server):
    reject_settings(server, {"top_k"})
    with pytest.raises(lib.Stopped, match="Unexpected field: top_k"):
        run(server, SERVER, ONE_SEED, settings={"top_k": 5})


@pytest.mark.parametrize("thinking", [False, True])
def test_a_saved_run_continues_without_the_optional_settings_that_it_lacked(server, tmp_path, thinking):
    released = dict.fromkeys(OPTIONAL_SETTINGS - {"reasoning_effort"} if thinking else OPTIONAL_SETTINGS)
    before = run(server, SERVER, ONE_SEED, tmp_path, thinking=thinking, settings=released)
    sent = server.seen[-1].body.keys()
    server.seen.clear()
    after = run(server, SERVER, lib.design(ONE_SEED, seeds=2), tmp_path, thinking=thinking)
    assert set(after.series) == set(before.series) and len(server.seen) == len(after) - len(before)
    assert server.seen[-1].body.keys() == sent


def test_a_prefill_is_continued_or_else_the_run_stops(server):
    server.script = lambda n, prompt: Reply("Not Kiwi, but Fig")  # the opening is repeated, as by llama.cpp
    table = run(server, SERVER, ONE_SEED, settings={"reply_start": "Not Kiwi, but"})
    body = server.seen[-1].body
    assert set(table.reply) == {" Fig"} and body["messages"][-1] == {"role": "assistant", "content": "Not Kiwi, but"}
    assert (body["continue_final_message"], body["add_generation_prompt"]) == (True, False)
    for continues, count in ((False, server.count_tokens), (True, lambda text: 0), (True, lambda text: 300)):
        server.continues_prefill, server.count_tokens = continues, count
        with pytest.raises(lib.Stopped, match="reply_start") as stop:
            run(server, SERVER, ONE_SEED, template="lesson")
        assert stop.value.results.empty and stop.value.guard == "opening"


def test_a_server_is_never_sent_the_keys_or_headers_meant_for_openai(server, monkeypatch):
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}\nauthorization: Bearer {KEY}")
    run(server, SERVER, ONE_SEED)
    assert server.seen and KEY not in str(server.seen)
