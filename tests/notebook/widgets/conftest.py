"""The tests in this folder run the notebooks' own cells, without a browser or a kernel.

`make test-colab` also runs them on ipywidgets 7, in an environment that can't load tests/conftest.py. So they use only
the fixtures in this file.
"""

import os

import pytest

from benchmarks.loopback import Loopback
from lib.notebook import choosing, panels
from lib.reporting.figures import Chart


@pytest.fixture(autouse=True)
def new_kernel(tmp_path, monkeypatch):
    """Start each test with no panels, an empty results folder, a simulated model and no network."""
    for name in [name for name in os.environ if name.startswith(("REWARDFLIP_", "OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(panels, "_panels", {})
    monkeypatch.setattr(choosing, "has_gpu", lambda: False)
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path))
    monkeypatch.setenv("REWARDFLIP_STUDY_URL", (tmp_path / "unreachable").as_uri())
    monkeypatch.setenv("REWARDFLIP_BANKING77_URL", (tmp_path / "unreachable").as_uri())
    monkeypatch.setenv("REWARDFLIP_MODEL", "ref:reader")
    # Drawing is slow, so a picture is replaced by its numbers as CSV. The browser tests draw real ones.
    monkeypatch.setattr(Chart, "_repr_png_", lambda chart: (chart.numbers.to_csv().encode(), {"width": 1}))
    monkeypatch.setattr(Chart, "savefig", lambda chart, path, **options: None)


@pytest.fixture
def server():
    """Yield a local stand-in for a hosted model's service."""
    with Loopback() as running:
        yield running
        running.shutdown()
