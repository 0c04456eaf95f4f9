# Each target makes the environment that it needs, so Python, make and a C++17 compiler are enough.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
CPP := $(wildcard dscli/kernel/*/*.[ch]pp)
CLANG_FORMAT := $(BIN)/clang-format --style=file:dscli/kernel/.clang-format $(CPP) $(wildcard tests/fuzz/*.[ch]pp)
STUB := dscli/kernel/_native.pyi
WRITE_STUB := $(BIN)/python tests/kernel/write_stub.py \
	| $(BIN)/ruff check --quiet --fix-only --stdin-filename $(STUB) | $(BIN)/ruff format --stdin-filename $(STUB)
SANITIZED := $(abspath $(VENV))/sanitized
SANITIZED_TESTS := tests/kernel tests/expressions/test_expressions.py \
	$(patsubst %,tests/formats/test_%.py,columns json_text random_damage round_trips) \
	$(patsubst %,tests/operations/test_%.py,contract padding select pack encode ngrams near_duplicates) -k 'not cluster'

# $(call compile,BUILD_FOLDER,FOLDER,OPTIONS) compiles what has changed, and puts the module under FOLDER.
compile = $(BIN)/cmake -S dscli/kernel -B $1 --log-level=WARNING -G Ninja -DCMAKE_BUILD_TYPE=Release \
		-DCMAKE_MAKE_PROGRAM=$(BIN)/ninja -DPython_EXECUTABLE=$(BIN)/python $3 >/dev/null \
	&& $(BIN)/ninja -C $1 --quiet $(if $(JOBS),-j$(JOBS)) \
	&& $(BIN)/cmake --install $1 --prefix $2 >/dev/null
# $(call copy_package,FOLDER) puts the package there without its module, for another build's.
copy_package = rm -rf $1 && mkdir -p $1 && cp -R dscli $1 && rm -f $1/dscli/kernel/*.so \
	&& $(BIN)/python -m compileall -q $1

.PHONY: demo build test test-slow test-sanitizers test-reference test-judges test-azure test-packaging lint format docs sample-data fuzz bench clean

demo: build
	@PATH="$(BIN):$$PATH" bash sample_data/demo.sh

# pip compiles bytecode when it installs, but not for an editable checkout.
build: $(VENV)/built
	@$(BIN)/python -m compileall -q dscli

test: build $(VENV)/dev
	$(BIN)/pytest -n auto -m 'not slow' $(ARGS)

# Kills, limits, large inputs, and the rest of each long table of cases.
test-slow: build $(VENV)/dev
	$(BIN)/pytest -n auto -m slow $(ARGS)

# A copy of the package gets the slow module. Python is not built with the sanitizer, so that is
# preloaded, with the C++ library whose exceptions it must see.
test-sanitizers: $(VENV)/dev
	@test "$$(uname)" = Linux || { echo "The sanitizers' run needs Linux and GCC."; exit 1; }
	@$(call copy_package,$(SANITIZED))
	@$(call compile,$(VENV)/kernel-Sanitize,$(SANITIZED),-DCMAKE_BUILD_TYPE=Sanitize)
	PYTHONPATH=$(SANITIZED) PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		$(BIN)/pytest -n auto --capture=sys $(SANITIZED_TESTS) $(ARGS)

# TensorFlow, TFDS and tensorflow-io judge what dscli writes. They need Python 3.12 or older.
test-reference: build .venv-reference/built
	DSCLI=$(BIN)/dscli PYTHONPATH=$(CURDIR) .venv-reference/bin/pytest \
		--confcutdir tests/reference tests/reference $(ARGS)

# datasets, webdataset, Grain and others judge their own formats. Some tests download tokenizers.
test-judges: build $(VENV)/dev .venv-judges/built
	DSCLI=$(BIN)/dscli PYTHONPATH=$(CURDIR) .venv-judges/bin/pytest \
		--confcutdir tests/judges tests/judges $(ARGS)

# Azurite is Microsoft's emulator of Azure storage. It needs Node.js and npm.
test-azure: build $(VENV)/dev .venv-azurite/built
	AZURITE=$(CURDIR)/.venv-azurite/node_modules/.bin/azurite-blob $(BIN)/pytest tests/storage/azure $(ARGS)

test-packaging: $(VENV)/dev
	PYTHON=$(BIN)/python bash tests/packaging.sh

# Other processors, compilers and versions of the dependencies.
include tests/platforms/targets.mk

lint: $(VENV)/built $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(CLANG_FORMAT) --dry-run --Werror
	$(WRITE_STUB) | diff $(STUB) - || { echo "$(STUB) is stale: run make format."; exit 1; }

format: $(VENV)/built $(VENV)/dev
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .
	$(CLANG_FORMAT) -i
	$(WRITE_STUB) >$(VENV)/stub && mv $(VENV)/stub $(STUB)

docs: $(VENV)/built .venv-docs/built
	$(BIN)/python docs/make_reference.py
	NO_MKDOCS_2_WARNING=1 .venv-docs/bin/mkdocs build --config-file docs/site/mkdocs.yml

sample-data: $(VENV)/built
	$(BIN)/python sample_data/make.py
	$(BIN)/python sample_data/make_text.py
	$(BIN)/python sample_data/make_web.py

fuzz: $(VENV)/built
	PYTHON=$(BIN)/python bash tests/fuzz/run.sh

bench: build $(VENV)/dev .venv-peers-tf/built .venv-peers/built .venv-peers-prep/built .venv-judges/built
	.venv-peers/bin/python tests/benchmarks/run.py --dscli $(BIN)/dscli \
		--tf-python .venv-peers-tf/bin/python --prep-python .venv-peers-prep/bin/python \
		--judges-python .venv-judges/bin/python $(ARGS)

clean:
	rm -rf $(VENV) .venv-* build dist dscli/kernel/*.so

# The backend's editable install adds an import hook, which slows every start. A path replaces it.
# Most of the bytecode that pip would compile is for these folders, which dscli never imports.
NEVER_IMPORTED := site-packages/(scikit_build_core|.*/(tests|testing|f2py|lexers))/
$(VENV)/installed: pyproject.toml
	@test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) install --no-compile cmake ninja $(shell sed -n 's/^requires = \[\(.*\)\]/\1/p' $< | sed 's/", /" /g')
	$(PIP) install --no-compile --editable '.[text]' --no-build-isolation --config-settings wheel.cmake=false
	@cd $(VENV)/lib/python*/site-packages && rm -f _editable_skbc_dscli.* && echo '$(CURDIR)' >dscli.pth
	@$(BIN)/python -m compileall -qq -x '$(NEVER_IMPORTED)' $(VENV)/lib/python*/site-packages
	@touch $@

$(VENV)/built: $(VENV)/installed dscli/kernel/CMakeLists.txt $(CPP)
	@echo "Compiling the kernel."
	@$(call compile,$(VENV)/kernel-Release,.)
	@touch $@

$(VENV)/dev: $(VENV)/installed tests/requirements.txt
	$(PIP) install --requirement tests/requirements.txt
	@touch $@

.venv-reference/built .venv-judges/built: .venv-%/built: tests/%/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

.venv-docs/built: docs/site/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

.venv-azurite/built: tests/storage/azure/package.json
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && npm install --loglevel=error --no-audit --no-fund --ignore-scripts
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

.venv-peers-prep/built: tests/benchmarks/prep_requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@
