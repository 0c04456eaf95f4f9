# Each target makes the environment that it needs, so Python, make and a C++17 compiler are enough.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
KERNEL := $(wildcard dscli/kernel/*.pyx dscli/kernel/*.pxd dscli/kernel/cpp/*.hpp)

.PHONY: demo build test test-reference test-packaging lint format docs sample-data fuzz bench clean

demo: build
	@PATH="$(BIN):$$PATH" bash sample_data/demo.sh

# pip compiles bytecode when it installs, but not for an editable checkout.
build: $(VENV)/built
	@$(BIN)/python -m compileall -q dscli

test: build $(VENV)/dev
	$(BIN)/pytest -n auto $(ARGS)

# TensorFlow, TFDS and tensorflow-io judge what dscli writes. They need Python 3.12 or older.
test-reference: build .venv-reference/built
	DSCLI=$(BIN)/dscli PYTHONPATH=$(CURDIR) .venv-reference/bin/pytest \
		--confcutdir tests/reference tests/reference $(ARGS)

test-packaging: $(VENV)/dev
	PYTHON=$(BIN)/python bash tests/packaging.sh

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/dev
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

docs: $(VENV)/built
	$(BIN)/python docs/make_reference.py

sample-data: $(VENV)/built
	$(BIN)/python sample_data/make.py

fuzz: $(VENV)/built
	PYTHON=$(BIN)/python bash tests/fuzz/run.sh

bench: build .venv-peers-tf/built .venv-peers/built
	.venv-peers/bin/python tests/benchmarks/run.py --dscli $(BIN)/dscli \
		--tf-python .venv-peers-tf/bin/python $(ARGS)

clean:
	rm -rf $(VENV) .venv-* build dist *.egg-info dscli/kernel/*.cpp dscli/kernel/*.so

# The compat mode is a plain path entry; the default's import hook slows every start.
$(VENV)/built: pyproject.toml $(KERNEL)
	@test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	@echo "Compiling the kernel, which takes a few minutes."
	$(PIP) install --editable . --config-settings editable_mode=compat
	@touch $@

$(VENV)/dev: $(VENV)/built tests/requirements.txt
	$(PIP) install --requirement tests/requirements.txt
	@touch $@

.venv-reference/built: tests/reference/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

.venv-peers-tf/built:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet tensorflow-cpu
	@touch $@

.venv-peers/built: tests/benchmarks/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	$(@D)/bin/pip install --quiet --no-deps tfx-bsl
	@touch $@
