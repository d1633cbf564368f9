# Every target sets up what it needs, in .venv.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
MICROMAMBA := micromamba create --yes --quiet --channel conda-forge
BENCHMARKS := bench-soak bench-spark bench-files bench-interfaces bench-pages bench-accuracy bench-rivals bench-applications bench-transfer bench-finish bench-diagnosis bench-tuning

.PHONY: demo test lint test-faults test-lab model docs bench-stream $(BENCHMARKS)

demo: .venv/run.done
	$(BIN)/phasecast demo

test: .venv/test.done
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/test.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-faults: .venv/test.done
	$(BIN)/pytest -m "" tests/faults

test-lab: .venv/test.done
	$(INSTALL) --editable ".[kerberos]" --group storage
	$(BIN)/pytest -m lab tests/lab tests/collectors

model: .venv/test.done
	$(BIN)/phasecast train recordings/train --needs-yarn --out phasecast/models/bundled

docs: .venv/run.done
	$(BIN)/python docs/generate_reference.py

$(BENCHMARKS): bench-%: .venv-bench/done
	.venv-bench/bin/python -m compileall -q phasecast
	.venv-bench/bin/python -m benchmarks.$(subst rivals,baselines,$*)

bench-stream: .venv-stream/done .venv-bytewax/done
	.venv-stream/bin/python -m benchmarks.stream

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/run.done: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) --editable .
	touch $@

.venv/test.done: .venv/run.done
	$(INSTALL) --editable ".[train]" --group lab --group test
	touch $@

# Quix Streams needs an older confluent-kafka than the constraints allow.
.venv-bench/done: pyproject.toml
	$(PYTHON) -m venv --clear .venv-bench
	.venv-bench/bin/pip install --quiet --editable ".[train]" --group lab --group bench
	touch $@

# All engines get conda-forge's Python, so that the interpreter's build favors none.
.venv-stream/done: pyproject.toml .python-version
	$(MICROMAMBA) --prefix $(CURDIR)/.venv-stream python=$(shell cat .python-version) pip
	.venv-stream/bin/pip install --quiet --editable . --group bench
	touch $@

# Bytewax has no build for a later Python, so the phasecast modules that it imports must run on 3.12.
.venv-bytewax/done:
	$(MICROMAMBA) --prefix $(CURDIR)/.venv-bytewax python=3.12 pip
	.venv-bytewax/bin/pip install --quiet "bytewax[kafka]==0.21.1" msgspec numpy
	touch $@
