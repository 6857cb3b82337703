"""These tests run each notebook alone in an empty folder, on Colab's package versions and a stand-in google.colab."""

import json
import subprocess
import zipfile

import nbformat
import pytest
from nbclient.exceptions import CellExecutionError

import lib
from scripts.run_notebooks import ProgressPrintingClient
from tests.support import ROOT

pytestmark = pytest.mark.colab
PYTHON = ROOT / ".venv-colab" / "bin" / "python"
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def pip(*arguments):
    return subprocess.check_output([PYTHON, "-m", "pip", *arguments], text=True, stderr=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    pip("uninstall", "-y", "anthropic", "bitsandbytes", "chardet")  # an earlier run's set-up cell installed them
    before, folder = set(pip("freeze").splitlines()), tmp_path_factory.mktemp("jupyter")
    start = ["-m", "ipykernel_launcher", "-f", "{connection_file}", "--IPKernelApp.exec_lines=import google.colab"]
    spec = {"argv": [str(PYTHON), *start], "display_name": "Colab", "language": "python"}
    (folder / "kernels" / "colab").mkdir(parents=True)
    (folder / "kernels" / "colab" / "kernel.json").write_text(
        json.dumps(spec | {"env": {"PYTHONPATH": str(ROOT / "tests" / "colab")}})
    )
    yield folder
    assert before <= set(pip("freeze").splitlines()), "the set-up cell replaced a package"


@pytest.fixture
def colab(kernels, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PATH", str(kernels))
    monkeypatch.setenv("REWARDFLIP_STUDY_URL", (tmp_path / "unreachable").as_uri())
    monkeypatch.setenv("REWARDFLIP_BANKING77_URL", (tmp_path / "unreachable").as_uri())
    monkeypatch.setenv("REWARDFLIP_SEEDS", "2")

    def run_all(path, address="", drive=False):
        """Run a notebook, and return everything that it showed as text."""
        notebook = nbformat.read(path, as_version=4)
        setup = next(cell for cell in notebook.cells if cell.cell_type == "code")
        form = [f'REPOSITORY = "{address}"', f"USE_DRIVE = {drive}"]
        setup.source = "\n".join(form + setup.source.splitlines()[3:])
        ProgressPrintingClient(notebook, kernel_name="colab", timeout=900).execute(cwd=str(tmp_path))
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        assert not [output.text for output in outputs if output.get("name") == "stderr"]
        shown = json.dumps([o.get("text") or o.data.get("text/html") for o in outputs], ensure_ascii=False)
        assert "Traceback" not in shown and "image/png" in json.dumps(outputs)
        return shown

    return run_all


EXPECTED = {
    "01": "3,420 such cases",
    "02": "your saved results",
    "03": "your saved results",
    "04": "runs, which ship with the project",
    "05": "Going on without the published replies",
    "06": "From your saved results",
    "07": "From your saved results",
    "08": "Memory size: 12",
    "09": "From your saved results",
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_stands_alone(colab, path, repository, tiny, tmp_path, monkeypatch):
    number = path.name[:2]
    monkeypatch.setenv("REWARDFLIP_MODEL", "hf:HuggingFaceTB/SmolLM2-135M-Instruct" if number == "02" else f"hf:{tiny}")
    if number in ("07", "09"):  # they read files, which needs a newer one than Colab's `requests` likes
        pip("install", "chardet==5.2.0")
    if number == "09":
        monkeypatch.delenv("REWARDFLIP_MODEL")  # its usual agent is the cheap one
    shown = colab(path, repository.as_uri(), drive=number == "03")
    assert EXPECTED[number] in shown and "plain, slower path" not in shown
    if number == "03":
        assert len(lib.load(tmp_path / "drive" / "MyDrive" / "rewardflip" / "study")) == 2 * 3 * 12
    if number in ("05", "06"):
        names = zipfile.ZipFile(tmp_path / "downloads" / "rewardflip-figures.zip").namelist()
        assert {"accuracy.pdf", "report.html", "tables/verdicts.tex"} <= set(names)


@pytest.mark.parametrize("imported", [False, True])
def test_colabs_requests_stays_quiet_beside_the_chardet_that_the_set_up_installs(kernels, imported):
    pip("install", "chardet==5.2.0")
    program = "import runpy; runpy.run_path('scripts/prepare_notebook.py')['prepare']()\n"
    program += "import chardet, datasets, requests; print(requests.__version__, chardet.__version__)"
    command = [PYTHON, "-c", f"import requests\n{program}" if imported else program]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    requests, chardet = ran.stdout.split()[-2:]
    assert (ran.stderr, requests) == ("", "2.32.4") and chardet != "5.2.0"


def test_without_an_address_it_takes_a_zip_or_says_what_to_do(colab, repository, tmp_path):
    with pytest.raises(CellExecutionError, match="Type the project's git address"):
        colab(NOTEBOOKS[0])
    subprocess.run(
        ["git", "archive", "--prefix=rewardflip-main/", "-o", tmp_path / "main.zip", "HEAD"], cwd=repository, check=True
    )
    assert EXPECTED["01"] in colab(NOTEBOOKS[0])
