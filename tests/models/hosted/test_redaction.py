"""Secrets in an address or a header reach the service, but are never saved or shown. Every key here is made up."""

import base64
import json

import pytest

import lib
from benchmarks.loopback import Error, Reply
from tests.support.helpers import saved_lines
from tests.support.loopback_runs import (
    ONE_SEED,
    SERVER,
    get_replies,
    make_requests,
    open_hosted,
)

FIRST_KEY, SECOND_KEY = "first-7-made-up-key", "made-up-words"
RANDOM_TEXT = "Zq4Lm8Xw2Rt6Vy0Bn3Kd"


@pytest.mark.parametrize(
    ("address", "header"),
    [
        ("http://{host}/{key}/v1", ""),
        ("http://{host}/v1?version=3&k={key}", ""),
        ("http://me:{key}@{host}/v1", ""),
        ("http://{host}/v1", "Bearer {key}"),
    ],
)
def test_a_key_is_sent_but_not_saved_and_may_be_rotated(server, tmp_path, monkeypatch, capsys, address, header):
    def with_key(key, seeds):
        monkeypatch.setenv("REWARDFLIP_SERVER_KEY", key)
        url = address.format(host=server.url.removeprefix("http://"), key=key)
        settings = {"extra_headers": {"X-Gate": header.format(key=key)}}
        return lib.run(SERVER, lib.design(ONE_SEED, seeds=seeds), tmp_path, base_url=url, settings=settings)

    with_key(FIRST_KEY, 1)
    table = with_key(SECOND_KEY, 2)
    assert table.series.nunique() == 1 and len(server.seen) == len(table)
    last = server.seen[-1]
    if "@" in address:
        assert base64.b64decode(last.headers["authorization"].split()[1]).decode() == f"me:{SECOND_KEY}"
    else:
        assert SECOND_KEY in last.path + json.dumps(last.body) and last.path.split("?")[0].endswith(
            "/v1/chat/completions"
        )
    assert "made-up" not in f"{saved_lines(tmp_path)} {lib.Report(table).as_json()} {capsys.readouterr()}"


def test_random_text_in_an_address_is_hidden_and_still_tells_deployments_apart(server):
    server.script = lambda n, prompt: Error(404, f"Cannot POST {server.seen[n - 1].path}")
    models = [lib.Study(SERVER, base_url=f"{server.url}/{part}/v1").model for part in (RANDOM_TEXT, RANDOM_TEXT[::-1])]
    with pytest.raises(lib.Stopped, match="Cannot POST") as stop:
        lib.run(models[0], ONE_SEED)
    assert RANDOM_TEXT not in f"{stop.value} {models[0].model_info}" and models[0].model_info != models[1].model_info


def test_a_plain_word_under_a_secret_name_is_hidden_in_an_address_a_header_and_an_error(server):
    server.script = lambda n, prompt: Error(404, f"Cannot POST {server.seen[n - 1].path}")
    headers = {"extra_headers": {"Authorization": "Bearer opensesame", "X-Team": "billing"}}
    model = lib.Study(SERVER, base_url=f"{server.url}?api_key=swordfish&v=3", settings=headers).model
    with pytest.raises(lib.Stopped, match="Cannot POST") as stop:
        lib.run(model, ONE_SEED)
    shown = f"{stop.value} {model.model_info}"
    assert "swordfish" in server.seen[0].path and "swordfish" not in shown and "opensesame" not in shown
    assert model.settings["base_url"].endswith("&v=3") and model.settings["extra_headers"]["X-Team"] == "billing"


@pytest.mark.parametrize("key", ["password", FIRST_KEY])
def test_a_reply_that_equals_the_key_is_not_redacted(server, monkeypatch, key):
    monkeypatch.setenv("REWARDFLIP_SERVER_KEY", key)
    server.script = lambda n, prompt: Reply(key)
    assert get_replies(open_hosted(server, SERVER, (key,)), make_requests((key,)))[0].output == key
