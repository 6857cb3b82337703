"""A saved run is continued with its own settings, and runs with different settings are kept apart."""

from functools import partial

import pandas as pd
import pytest

import lib
from lib.models import open_model
from lib.models.local import checkpoint
from lib.models.local import model as local
from tests.models.local.helpers import DATED, NAMES, make_request, open_local, run
from tests.tiny_models import save_tiny

ONE_SEED = lib.design("quick", only="fixed", seeds=1, orders=2, conditions=["true", "flipped"])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Replace the hub with two folders that stand for a model's commits, and return them, the latest last."""
    commits = [str(save_tiny(tmp_path / "old")), str(save_tiny(tmp_path / "new", template=DATED))]

    def open_checkpoint(name, revision):
        found = checkpoint.Checkpoint(revision if revision in commits else commits[-1], None)
        found.revision, found.on_hub = found.name, True
        return found

    monkeypatch.setattr(local, "open_checkpoint", open_checkpoint)
    return commits


def test_a_saved_run_keeps_its_defaults_unless_the_user_sets_others(hub, monkeypatch, capsys):
    def resumed(*saved, **settings):
        model = open_model("hf:org/model", NAMES, "exact", settings=settings)
        model.resume(saved)
        return model

    old = resumed(revision=hub[0], dtype="float16", spellings="one", reply_start="").model_info
    monkeypatch.setattr("lib.models.local.settings.default_dtype", lambda: "bfloat16")
    model, fresh = resumed(old), resumed().model_info
    assert model.model_info == old == resumed(old, dtype="float16").model_info != fresh
    assert model.checkpoint.name == hub[0] and not model.render_prompt(make_request()).startswith("Today")
    model.prepare([make_request()])
    assert "dtype='float16'" in capsys.readouterr().err
    assert resumed(fresh, old).model_info == fresh
    for other in ({"dtype": "float32"}, {"revision": "main"}, {"spellings": "usual"}, {"quantize": "4bit"}):
        assert resumed(old, **other).model_info == resumed(**other).model_info


def test_a_run_saved_with_one_spelling_continues_with_one_spelling(tiny, tmp_path):
    old = lib.run(f"hf:{tiny}", ONE_SEED, tmp_path, settings={"spellings": "one"})
    assert lib.dry_run(f"hf:{tiny}", ONE_SEED, tmp_path).calls == 0
    assert set(lib.run(f"hf:{tiny}", lib.design(ONE_SEED, seeds=2), tmp_path).series) == set(old.series)
    new = lib.run(f"hf:{tiny}", ONE_SEED, tmp_path, settings={"spellings": "usual"})
    assert set(new.series) == set(lib.run(f"hf:{tiny}", ONE_SEED).series) != set(old.series)


def test_a_run_saved_without_a_prefill_is_not_run_again(tiny, tmp_path):
    frame = pd.DataFrame({"text": [f"ticket {i}" for i in range(60)], "kind": ["card", "cash"] * 30})
    test = partial(lib.flip_table, frame, "text", "kind", f"hf:{tiny}", design=ONE_SEED, out=tmp_path)
    test(settings={"reply_start": ""})
    assert test(dry_run=True).calls == 0 < test(dry_run=True, settings={"reply_start": "It is"}).calls


def test_float16_is_close_to_float32_and_is_saved_as_another_series(tiny, tmp_path, capsys):
    full, half = run(tiny, out=tmp_path), run(tiny, out=tmp_path, settings={"dtype": "float16"})
    assert "plain" not in capsys.readouterr().err
    fixed = (full.experiment == "fixed").to_numpy()
    assert 0 < (full.score - half.score)[fixed].abs().max() < 0.05
    assert lib.load(tmp_path).series.nunique() == 2


@pytest.mark.parametrize("settings", [{"date": "soon"}, {"date": 5}, {"spellings": "all"}, {"dtype": []}])
def test_a_bad_setting_is_named_in_the_error(tiny, settings):
    with pytest.raises(lib.BadInput, match=next(iter(settings))):
        open_local(tiny, **settings)
