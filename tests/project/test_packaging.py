"""These tests install the project in a fresh environment, and use it there as a user would."""

import html
import json
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pandas as pd
import pytest

from lib import notebook
from lib.notebook import panels
from tests.notebook.widgets.support import OpenedNotebook, choose
from tests.support import ROOT

pytestmark = pytest.mark.packaging


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", dist, repository], check=True, capture_output=True)
    return next(dist.glob("*.whl"))


@pytest.fixture(scope="module")
def server(wheel, tmp_path_factory):
    """Return the Python of a new environment that has only our wheel. It borrows our libraries, as torch is large."""
    folder = tmp_path_factory.mktemp("server")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "pip", "install", "-q", "--no-deps", wheel], check=True, capture_output=True)
    (next(folder.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "python"


@pytest.fixture(params=["wheel", "git"])
def installed(request, venv, wheel, repository):
    source = wheel if request.param == "wheel" else f"git+{repository.as_uri()}"
    subprocess.run([venv / "pip", "uninstall", "-qy", "rewardflip"], check=True, capture_output=True)
    subprocess.run([venv / "pip", "install", "-q", source], check=True, capture_output=True)
    return venv


def test_the_installed_command_works_beside_a_users_own_lib(installed, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "__init__.py").write_text("raise SystemExit('the wrong lib')")

    def call(program, *arguments):
        return subprocess.run([installed / program, *arguments], cwd=tmp_path, capture_output=True, text=True)

    assert call("rewardflip", "run", "--model", "ref:reader", "--design", "quick", "--out", "out").returncode == 0
    report = call("rewardflip", "report", "out", "--json", "--out", "figures")
    assert [v["verdict"] for v in json.loads(report.stdout)["verdicts"]] == ["reads_labels"] * 2
    assert (tmp_path / "figures" / "report.html").exists()
    assert call("python", "-c", "import rewardflip as lib; print(len(lib.load('out')))").stdout == "480\n"
    for model, package in (
        ("hf:a/b", "torch"),
        ("anthropic:claude-haiku-5-5", "anthropic"),
        ("openai:gpt-6-sol", "openai"),
    ):
        missing = call("rewardflip", "run", "--model", model, "--out", "out")
        assert missing.returncode == 2 and f"pip install {package}" in missing.stderr
        assert "Traceback" not in missing.stderr


@pytest.mark.parametrize("agent", ["router", "language model"])
def test_notebook_9s_download_gives_the_confirmed_answers_elsewhere(agent, server, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path / "results"))
    monkeypatch.setenv("REWARDFLIP_BANKING77_URL", (tmp_path / "absent.csv").as_uri())
    monkeypatch.setattr(panels, "_panels", {})
    # No agent can know the teams under these made-up names, so it needs a memory.
    tickets = pd.read_csv(ROOT / "data" / "generated_tickets.csv")
    tickets.assign(team="desk " + tickets.team.str.len().astype(str) + tickets.team.str[1]).to_csv(tmp_path / "t.csv")
    opened = OpenedNotebook(9)
    choose(opened["form"], path=str(tmp_path / "t.csv"), input="text", answer="team")
    choose(opened["form"], cases=100, **({} if agent == "router" else {"other": f"hf:{tiny}"}))
    opened.run_cells("def make_agent", "def search_call", "length = ")
    choose(opened["length"], trials=30)
    opened.run_cells("def learning_call", "export_memory")
    search = opened["search"].saved()
    notebook.download(notebook.folder("exports/memory"))
    zipfile.ZipFile(notebook.folder("exports/rewardflip-memory.zip")).extractall(tmp_path / "service")
    shutil.rmtree(tmp_path / "results")

    page = (tmp_path / "service" / "summary.html").read_text(encoding="utf-8")
    lines = html.unescape(re.search(r"<pre.*?>(.*?)</pre>", page, re.S)[1])
    router = (ROOT / "examples" / "minilm_router.py").read_text().replace("import lib", "import rewardflip as lib")
    (tmp_path / "service" / "mine.py").write_text(router)
    own_agent = f"import mine\nagent = mine.router({opened['form'].category_names})\n" if agent == "router" else ""
    rows = search.confirmed[[info.memory.as_data() == search.best.as_data() for info in search.confirmed["info"]]]
    program = f"{own_agent}{lines}\n\nimport json\nprint(json.dumps([answer(text) for text in {list(rows.input)}]))"
    service = subprocess.run([server, "-c", program], cwd=tmp_path / "service", capture_output=True, text=True)
    assert service.returncode == 0, service.stderr
    assert len(rows) >= 50 and json.loads(service.stdout) == list(rows.answer)
