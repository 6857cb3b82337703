"""SmolLM2-135M gives the same results through real servers on 127.0.0.1 as through the local engine.

Ollama is given a converted copy of the model, so nothing is pulled from its registry.
"""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import lib
from tests.support import ROOT
from tests.support.helpers import serving

NAME = os.environ.get("SERVED_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
SERVERS = ROOT / ".venv-servers"
FEW = lib.design("quick", only="fixed", seeds=1, orders=1, sizes=[0, 4], conditions=["true", "flipped"])
NO_PREFILL = {"reply_start": ""}  # on a table, only a local model gets a prefill by default
EXACT = {"readout": "exact", "override": ["pilot", "no-memory"]}


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    from benchmarks.gguf_file import convert

    path = tmp_path_factory.mktemp("gguf") / "model.gguf"
    convert(NAME, path)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def llama_cpp(gguf):
    def command(port):
        server = [SERVERS / "llama.cpp/bin/llama-server", "--model", gguf, "--host", "127.0.0.1", "--port", port]
        return [*server, "--ctx-size", "600", "--parallel", "1", "--threads", "1"]

    with serving(command, "/health", gguf.with_name("llama.log")) as url:
        yield {"base_url": f"{url}/v1", "concurrency": 1}


@pytest.fixture(scope="module")
def ollama(gguf):
    """Holds the model twice: as `roomy`, and as `cramped`, whose context is too small for eight attempts."""
    program, home = SERVERS / "ollama/bin/ollama", gguf.parent
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_NO_CLOUD": "1"}

    def command(port):
        environment["OLLAMA_HOST"] = f"127.0.0.1:{port}"
        return [program, "serve"]

    with serving(command, "/api/version", home / "ollama.log", env=environment) as url:
        for name, context in {"roomy": 2048, "cramped": 256}.items():
            (home / "Modelfile").write_text(f"FROM {gguf}\nPARAMETER num_ctx {context}\nPARAMETER num_thread 1\n")
            subprocess.run([program, "create", name], cwd=home, env=environment, check=True, capture_output=True)
        yield {"base_url": f"{url}/v1", "concurrency": 1}


def largest_difference(served, local):
    assert served.prompt.tolist() == local.prompt.tolist() and set(served.status) == {"ok"}
    pairs = zip(served.probs, local.probs, strict=True)
    furthest = max(abs(first[answer] - second[answer]) for first, second in pairs for answer in second)
    print(f"The probabilities differ by {furthest:.4f} at most.")
    return furthest


@pytest.mark.servers
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"settings": {"reply_start": "Route:"}},
        {"template": "lesson"},
        {"template": "chat"},
    ],
    ids=["plain", "reply_start", "lesson", "chat"],
)
def test_exact_through_llama_cpp_agrees_with_the_local_engine(llama_cpp, options):
    served = lib.run("server:model", FEW, **llama_cpp, **EXACT, **options)
    local = lib.run(f"hf:{NAME}", FEW, **EXACT, **options)
    assert largest_difference(served, local) < 0.01
    assert served.mass.tolist() == pytest.approx(local.mass.tolist(), abs=0.02)


@pytest.mark.servers
def test_answers_that_start_alike_agree_with_the_local_engine_through_llama_cpp(llama_cpp):
    kinds = ["card lost", "card late", "cash"]
    rows = [{"text": f"My {kind} problem, number {n}", "kind": kind} for n in range(12) for kind in kinds]
    options = {"design": lib.design(FEW, sizes=[4]), **EXACT}
    served = lib.flip_table(pd.DataFrame(rows), "text", "kind", "server:model", **llama_cpp, **options)
    local = lib.flip_table(pd.DataFrame(rows), "text", "kind", f"hf:{NAME}", settings=NO_PREFILL, **options)
    assert largest_difference(served.table, local.table) < 0.01


@pytest.mark.servers
def test_llama_cpp_takes_our_sampling_settings_and_says_when_its_context_is_too_small(llama_cpp):
    assert '"top_k": -1' in lib.run("server:model", FEW, **llama_cpp, override=EXACT["override"]).settings[0]
    with pytest.raises(lib.Stopped, match="context is too small"):
        lib.run("server:model", lib.design(FEW, sizes=[32]), **llama_cpp)


@pytest.mark.servers
def test_exact_through_ollama_agrees_where_its_top_20_hold_the_answers(ollama):
    rows = [(f"{pet} {n}", dog) for n in range(12) for pet, dog in (("Poodle", "Yes"), ("Trout", "No"))]
    notes = pd.DataFrame(rows, columns=["pet", "dog"])
    template = lib.Template(system="Answer Yes or No.", question="{memory}\n\nYes or no: is {input} a dog?")
    options = {"design": lib.design(FEW, sizes=[2]), "template": template, **EXACT}
    served = lib.flip_table(notes, "pet", "dog", "server:roomy", **ollama, **options)
    local = lib.flip_table(notes, "pet", "dog", f"hf:{NAME}", settings=NO_PREFILL, **options)
    assert largest_difference(served.table, local.table) < 0.05


@pytest.mark.servers
def test_exact_through_ollama_stops_where_its_top_20_miss_the_answers(ollama):
    with pytest.raises(lib.Stopped, match="outside the top tokens"):
        lib.run("server:roomy", FEW, **ollama, **EXACT)


@pytest.mark.servers
def test_ollama_with_too_small_a_context_is_caught_not_scored(ollama):
    with pytest.raises(lib.Stopped, match="context of server:cramped is too small") as stop:
        lib.run("server:cramped", lib.design(FEW, sizes=[0, 8]), **ollama, override=EXACT["override"])
    assert 8 not in set(stop.value.results.k)


@pytest.mark.servers
def test_ollama_does_not_continue_a_prefill_and_the_run_stops(ollama):
    with pytest.raises(lib.Stopped, match="reply_start") as stop:
        lib.run("server:roomy", FEW, **ollama, template="lesson")
    assert stop.value.results.empty


@pytest.mark.weights
def test_transformers_serve_gives_the_replies_of_the_local_engine(tmp_path):
    def command(port):
        serve = [str(Path(sys.executable).with_name("transformers")), "serve", NAME]
        return [*serve, "--host", "127.0.0.1", "--port", port, "--dtype", "float32", "--device", "cpu"]

    design = lib.design("quick", seeds=1, loop_seeds=1, orders=2, trials=3, sizes=[2], conditions=["true", "flipped"])
    greedy = {"settings": {"temperature": 0, "max_tokens": 6}, "override": ["pilot"]}
    with serving(command, "/health", tmp_path / "server.log") as url:
        served = lib.run(f"server:{NAME}", design, tmp_path / "out", base_url=f"{url}/v1", concurrency=2, **greedy)
    local = lib.run(f"hf:{NAME}", design, readout="sample", **greedy)
    assert "top_k" not in served.settings[0] and "enable_thinking" in served.settings[0]  # it rejects the first
    assert len(served) == design.calls and served.reply.str.len().min() > 0
    # Only the local model can be held to the names when it is asked again, so their loops part ways.
    served, local = (table[table.experiment == "fixed"] for table in (served, local))
    for column in ("prompt", "reply", "tokens_in"):
        assert served[column].fillna(0).tolist() == local[column].fillna(0).tolist()
