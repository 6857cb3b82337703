import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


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
def no_real_keys(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "REWARDFLIP_SERVER")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small, randomly initialised Qwen3."""
    from tiny_models import save_tiny

    return save_tiny(tmp_path_factory.mktemp("tiny"))
