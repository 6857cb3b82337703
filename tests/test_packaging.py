import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.packaging


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder / "bin"


@pytest.fixture(params=["wheel", "git"])
def installed(request, venv, repository, tmp_path_factory):
    source = f"git+{repository.as_uri()}"
    if request.param == "wheel":
        dist = tmp_path_factory.mktemp("dist")
        subprocess.run([sys.executable, "-m", "build", "--outdir", dist, repository], check=True, capture_output=True)
        (source,) = dist.glob("*.whl")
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
