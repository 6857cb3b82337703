PYTHON ?= python3
COLAB_PYTHON ?= python3.13
RUN := .venv/bin/python

# The first values of the notebooks' widgets: make study MODEL=anthropic:claude-haiku-5-5 DESIGN=balanced CAP=1
PRESETS := MODEL DESIGN FORMAT SEEDS CAP BASE_URL RESULTS
$(foreach name,$(PRESETS),$(if $(filter command line,$(origin $(name))),$(eval export REWARDFLIP_$(name) := $($(name)))))

.PHONY: study notebooks saved-outputs manual-outputs lab address test test-weights test-browser test-latex test-packaging test-colab \
	test-servers lint benchmarks benchmark-verdicts benchmark-engine benchmark-store

study: .venv/.study
	@$(RUN) -m scripts.run_notebooks 01 02 03 04 05

notebooks: .venv/.study
	@$(RUN) -m scripts.run_notebooks

saved-outputs: .venv/.study
	$(RUN) -m scripts.save_outputs $(NOTEBOOKS)

manual-outputs: .venv/.study
	$(RUN) -m scripts.manual_examples

lab: .venv/.study
	.venv/bin/jupyter lab --LabApp.default_url=/lab/tree/notebooks

address:
	$(PYTHON) -m scripts.stamp_address '$(REPOSITORY)'

test: .venv/.tests
	OMP_NUM_THREADS=1 $(RUN) -m pytest -n 2

test-weights test-browser test-latex test-packaging: test-%: .venv/.tests
	$(RUN) -m pytest -m $*

test-colab: .venv/.tests .venv-colab/.ready
	$(RUN) -m pytest -m colab
	.venv-colab/bin/python -m pytest --confcutdir=tests/notebook/widgets -p no:cacheprovider tests/notebook/widgets

test-servers: .venv/.tests .venv-servers/.ready
	$(RUN) -m pytest -m servers

lint: .venv/.tests
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy

benchmarks: .venv/.study
	$(RUN) -m benchmarks.coverage
	$(RUN) -m benchmarks.hosted
	OMP_NUM_THREADS=1 $(RUN) -m benchmarks.memories
	OMP_NUM_THREADS=1 $(RUN) -m benchmarks.replay
	$(RUN) -m benchmarks.reports
	$(RUN) -m benchmarks.scaling

benchmark-verdicts: .venv/.study
	OMP_NUM_THREADS=1 $(RUN) -m benchmarks.verdicts

benchmark-engine: .venv/.benchmarks
	$(RUN) -m benchmarks.engine

# LangGraph's store needs a Python whose sqlite3 can load extensions, as Debian's can.
benchmark-store: .venv/.benchmarks
	OMP_NUM_THREADS=1 $(RUN) -m benchmarks.stores

$(RUN):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: set PYTHON=.")'
	$(PYTHON) -m venv .venv

.venv/.study: requirements.txt | $(RUN)
	$(RUN) -m pip install --quiet -r $<
	@touch $@

.venv/.tests .venv/.benchmarks: .venv/.%: %/requirements.txt requirements.txt | $(RUN)
	$(RUN) -m pip install --quiet -r $<
	@touch .venv/.study $@

# Leaves out the parts of llama.cpp that the benchmark doesn't call.
.venv/.benchmarks: export CMAKE_ARGS := -DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF

# Apart, since each brings its own libggml, and Ollama crashes on the other's.
.venv-servers/.ready:
	micromamba create -q -y -p "$(CURDIR)/.venv-servers/llama.cpp" -c conda-forge 'llama.cpp=*=cpu*'
	micromamba create -q -y -p "$(CURDIR)/.venv-servers/ollama" -c conda-forge 'ollama=*=cpu*'
	@touch $@

.venv-colab/.ready: tests/colab/requirements.txt
	$(COLAB_PYTHON) -m venv .venv-colab
	.venv-colab/bin/python -m pip install --quiet -r $<
	@touch $@
