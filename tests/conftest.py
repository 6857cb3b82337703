import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("REWARDFLIP_REFERENCE_DATA")
    if not folder:
        pytest.skip("REWARDFLIP_REFERENCE_DATA isn't set")
    return Path(folder)


@pytest.fixture(scope="session")
def gpt(reference_data, tmp_path_factory):
    import lib

    files = sorted((reference_data / "published-replies" / "gpt-6-sol").glob("*.jsonl"))
    return lib.import_replies(*files, out=tmp_path_factory.mktemp("gpt"))


@pytest.fixture(autouse=True)
def no_real_keys_or_presets(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "REWARDFLIP_")) and name != "REWARDFLIP_REFERENCE_DATA":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small, randomly initialised Qwen3."""
    from tests.tiny_models import save_tiny

    return save_tiny(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is now."""
    folder = tmp_path_factory.mktemp("repository")
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in listed.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Snapshot"]):
        identity = ["-c", "user.name=tests", "-c", "user.email=tests@example.invalid", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *command], cwd=folder, check=True)
    return folder
