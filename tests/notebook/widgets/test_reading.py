"""These tests check the loading of our own runs, the original study's replies and Banking77."""

import hashlib
import json
import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import lib
from lib import notebook
from lib.notebook import reading, workspace
from lib.storage.published import ORIGINAL_STUDY_CALLS
from tests.notebook.widgets.support import pets


def test_our_runs_are_marked_as_examples_and_give_way_to_the_users():
    ours = lib.Report(notebook.results())
    assert all("our example" in words for words in [*(f.label for f in ours.findings), *ours.tables["verdicts"].model])
    lib.run("ref:copier", lib.design("quick", seeds=1, loop_seeds=1), notebook.folder())
    assert set(notebook.results().model) == {"ref:copier"}


@contextmanager
def serving_files(files, cut):
    """A loopback copy of these files. `cut` is a list of how to send the next ones: each gives a body and a length."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (body := files.get(self.path)) is None:
                return self.send_error(404)
            body, length = cut[0](body) if cut else (body, len(body))
            self.send_response(200)
            if length:
                self.send_header("content-length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as copy:
        threading.Thread(target=copy.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{copy.server_port}"
        copy.shutdown()


def half_the_lines(body):
    return b"".join(body.splitlines(keepends=True)[: body.count(b"\n") // 2])


TRUNCATIONS = {
    "short of its length": lambda body: (half_the_lines(body), len(body)),
    "in a line, with no length": lambda body: (half_the_lines(body)[:-9], None),
    "after a line, with no length": lambda body: (half_the_lines(body), None),
}


@pytest.mark.parametrize("how", TRUNCATIONS)
def test_the_published_replies_are_used_only_once_they_are_complete(monkeypatch, capsys, how):
    plan = lib.design("published", seeds=1, loop_seeds=1, sizes=[8], orders=4, trials=6)
    made, lines = lib.run("ref:reader", plan), defaultdict(str)
    for row in made.itertuples():
        place = {"exp": 1, "k": int(row.k), "i": row.trial} if row.experiment == "fixed" else {"exp": 2, "t": row.trial}
        reply = {"seed": row.seed, "cond": row.condition, "region": row.group, "gold": row.gold, "raw": row.reply}
        line = {"model": "gpt-6-sol", "ans": row.answer} | place | reply
        lines[f"exp{place['exp']}.jsonl"] += json.dumps(line) + "\n"
    lib.run("ref:copier", lib.design("quick", seeds=1, loop_seeds=1), notebook.folder())
    monkeypatch.setitem(ORIGINAL_STUDY_CALLS, "gpt-6-sol", len(made))
    cut = [TRUNCATIONS[how]]
    with serving_files({f"/gpt-6-sol/{name}": text.encode() for name, text in lines.items()}, cut) as url:
        monkeypatch.setenv("REWARDFLIP_STUDY_URL", url)
        assert set(notebook.results().source) == {"simulated"}
        assert re.search("without the published replies of .*gpt-6-sol", capsys.readouterr().err)
        cut.clear()
        fetched = notebook.results().query("source == 'imported'")
    assert list(fetched.answer) == list(made.answer) and list(fetched.score) == list(made.score)
    assert "replies of claude-haiku-5-5, qwen3-4b-instruct-2507." in capsys.readouterr().err
    assert len(notebook.results().query("source == 'imported'")) == len(made)


@pytest.mark.parametrize("how", TRUNCATIONS)
def test_banking77_is_kept_only_if_complete_and_its_replacement_is_named(monkeypatch, capsys, how):
    body, cut = pets("cat", "dog").to_csv(index=False, lineterminator="\r\n").encode(), [TRUNCATIONS[how]]
    monkeypatch.setattr(reading, "BANKING77_SHA256", hashlib.sha256(body).hexdigest())
    with serving_files({"/test.csv": body}, cut) as url:
        monkeypatch.setenv("REWARDFLIP_BANKING77_URL", f"{url}/test.csv")
        assert notebook.banking77() == workspace.EXAMPLE_TABLE and "made-up tickets" in capsys.readouterr().err
        cut.clear()
        assert notebook.banking77().read_bytes() == body
    assert notebook.banking77().read_bytes() == body and "CC BY 4.0" in capsys.readouterr().err
