"""What is sent to a service, beside what is saved of it. Every key here is invented."""

import base64
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

import lib
from benchmarks.loopback import Error, Loopback, Reply
from tests.support import ROOT
from tests.support.helpers import saved_lines
from tests.support.loopback_runs import GPT, HAIKU, ONE_SEED, SERVER, asking, loopback, opened, replies, run  # noqa: F401

FIRST, SECOND = "first-7-made-up-key", "made-up-words"
UNKNOWN = "Zq4Lm8Xw2Rt6Vy0Bn3Kd"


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

    with_key(FIRST, 1)
    table = with_key(SECOND, 2)
    assert table.series.nunique() == 1 and len(server.seen) == len(table)
    last = server.seen[-1]
    if "@" in address:
        assert base64.b64decode(last.headers["authorization"].split()[1]).decode() == f"me:{SECOND}"
    else:
        assert SECOND in last.path + json.dumps(last.body) and last.path.split("?")[0].endswith("/v1/chat/completions")
    assert "made-up" not in f"{saved_lines(tmp_path)} {lib.Report(table).as_json()} {capsys.readouterr()}"


def test_random_text_in_an_address_is_hidden_and_still_tells_deployments_apart(server):
    server.script = lambda n, prompt: Error(404, f"Cannot POST {server.seen[n - 1].path}")
    models = [lib.Study(SERVER, base_url=f"{server.url}/{part}/v1").model for part in (UNKNOWN, UNKNOWN[::-1])]
    with pytest.raises(lib.Stopped, match="Cannot POST") as stop:
        lib.run(models[0], ONE_SEED)
    assert UNKNOWN not in f"{stop.value} {models[0].card}" and models[0].card != models[1].card


def test_a_plain_word_under_a_secret_name_is_hidden_in_an_address_a_header_and_an_error(server):
    server.script = lambda n, prompt: Error(404, f"Cannot POST {server.seen[n - 1].path}")
    headers = {"extra_headers": {"Authorization": "Bearer opensesame", "X-Team": "billing"}}
    model = lib.Study(SERVER, base_url=f"{server.url}?api_key=swordfish&v=3", settings=headers).model
    with pytest.raises(lib.Stopped, match="Cannot POST") as stop:
        lib.run(model, ONE_SEED)
    shown = f"{stop.value} {model.card}"
    assert "swordfish" in server.seen[0].path and "swordfish" not in shown and "opensesame" not in shown
    assert model.settings["base_url"].endswith("&v=3") and model.settings["extra_headers"]["X-Team"] == "billing"


@pytest.mark.parametrize("key", ["password", FIRST])
def test_a_reply_is_handed_over_as_it_came(server, monkeypatch, key):
    monkeypatch.setenv("REWARDFLIP_SERVER_KEY", key)
    server.script = lambda n, prompt: Reply(key)
    assert replies(opened(server, SERVER, (key,)), asking((key,)))[0].output == key


@pytest.mark.parametrize("model", [HAIKU, GPT])
def test_an_address_from_the_environment_is_recorded(server, tmp_path, monkeypatch, model):
    first = run(server, model, ONE_SEED, tmp_path)
    with Loopback() as other:
        monkeypatch.setenv(f"{model.partition(':')[0].upper()}_BASE_URL", other.url)
        second = run(other, model, ONE_SEED, tmp_path)
        other.shutdown()
    assert [json.loads(table.settings[0])["base_url"] for table in (first, second)] == [server.url, other.url]
    assert len(other.seen) == len(server.seen)


def test_cards_of_a_release_are_still_found(server):
    model = lib.Study(GPT).model
    unrecorded = {name: value for name, value in model.settings.items() if name != "base_url"}
    model.resume([replace(model.card, settings=unrecorded)])
    assert model.settings["base_url"] == server.url  # today, such a card is the vendor's own
    price = {"input": 2, "output": 10, "cache_read": 0.2, "cache_write": 2.5}
    for settings in (unrecorded, {**unrecorded, "base_url": server.url, "timeout": 5}):
        model.resume([replace(model.card, settings=settings, price=price, lacks_address=True)])
        assert model.card.settings == settings


def test_timeout_and_concurrency_among_the_settings_are_the_options(server):
    usual = lib.Study(GPT).model
    model = lib.Study(GPT, settings={"timeout": 7, "concurrency": 3}).model
    assert (model.timeout, model.at_once, model.card, model.sent) == (7, 3, usual.card, usual.sent)


def test_a_run_needs_no_progress_bar(server):
    plan = "lib.design('quick', only='fixed', seeds=1)"
    code = f"import lib; print(len(lib.run('server:m', {plan}, base_url={server.url!r})))"
    environment = os.environ | {"TQDM_DISABLE": "1"}
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == str(len(server.seen)) and "call/s" not in done.stderr
