# The Makefile includes this, and docs/kernel.md says what each target proves.
.PHONY: build-aarch64 test-aarch64 build-clang test-clang build-macos test-lowest test-newest check-wheels

UV := .venv-tools/bin/uv --quiet --system-certs
AARCH64 := $(CURDIR)/.venv-aarch64
CLANG := $(CURDIR)/.venv-clang
MACOS := $(CURDIR)/.venv-macos
EXTRAS := $(patsubst %,--extra %,remote hub text images array-record cluster)
# The tests that compare two builds run the usual one as DSCLI_USUAL.
COMPARED := DSCLI_USUAL="env PYTHONPATH=$(CURDIR) $(BIN)/dscli"
SAME_BYTES := tests/platforms/same_bytes.py
# These meet each dependency and extra.
VERSION_TESTS := $(patsubst %,tests/formats/test_%.py,arrow_and_parquet every_type parquet_of_others parquet_snappy columns arrayrecord) \
	$(patsubst %,tests/operations/test_%.py,map resize resize_depth tokenize tokenize_chats) \
	$(patsubst %,tests/storage/test_%.py,compression http hub s3) tests/loading/test_loader.py \
	tests/cli/test_help.py tests/execution/test_cluster.py tests/schema/test_bfloat16.py

# $(call need,CHECK,PACKAGES) stops unless the command CHECK works.
need = { $1; } >/dev/null 2>&1 || { echo "$@ needs these Debian packages: $2"; exit 1; }
# $(call command_for,FOLDER,PYTHON) writes FOLDER/bin/dscli.
command_for = mkdir -p $1/bin && printf '\#!%s\nfrom dscli.cli.main import main\nmain()\n' $2 >$1/bin/dscli \
	&& chmod +x $1/bin/dscli

build-aarch64: $(VENV)/dev .venv-aarch64/built
	@$(call copy_package,$(AARCH64)/package)
	@$(call compile,$(AARCH64)/kernel,$(AARCH64)/package,-DCMAKE_SYSTEM_NAME=Linux \
		-DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
		-DCMAKE_CROSSCOMPILING_EMULATOR=env -DPython_EXECUTABLE=$(AARCH64)/bin/python \
		-DCMAKE_CXX_FLAGS="-idirafter $(AARCH64)/root/usr/include")

test-aarch64: build build-aarch64
	$(COMPARED) DSCLI=$(AARCH64)/bin/dscli PYTHONPATH=$(AARCH64)/package \
		$(AARCH64)/bin/pytest -m 'not slow' $(or $(ARGS),-n auto tests/kernel $(SAME_BYTES))

build-clang: $(VENV)/dev
	@$(call need,echo '#include <cxxabi.h>' | clang++ -stdlib=libc++ -xc++ -shared - -o /dev/null,clang libc++-dev libc++abi-dev)
	@$(call copy_package,$(CLANG)/package)
	@$(call compile,$(CLANG)/kernel,$(CLANG)/package,-DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS=-stdlib=libc++)

test-clang: build build-clang
	$(COMPARED) DSCLI=$(BIN)/dscli PYTHONPATH=$(CLANG)/package \
		$(BIN)/pytest -m 'not slow' $(or $(ARGS),-n auto $(SAME_BYTES) $(SANITIZED_TESTS))

# Nothing here can run this module, so it is not optimised, and Linux's Python lends its headers.
build-macos: $(VENV)/installed .venv-macos/built
	@$(call compile,$(MACOS)/kernel,$(MACOS)/package,-DCMAKE_SYSTEM_NAME=Darwin \
		-DCMAKE_SYSTEM_PROCESSOR=arm64 -DCMAKE_CXX_COMPILER=$(MACOS)/bin/c++ \
		-DCMAKE_AR=$(MACOS)/bin/ar -DCMAKE_RANLIB=true -DCMAKE_INSTALL_NAME_TOOL=true \
		-DCMAKE_CROSSCOMPILING_EMULATOR=env -DCMAKE_BUILD_TYPE=None -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON)

# The usual module, beside the oldest or the newest dependencies that pyproject.toml allows.
test-lowest test-newest: test-%: build .venv-%/built
	PATH="$(CURDIR)/.venv-$*/bin:$$PATH" PYTHONPATH=$(CURDIR) bash sample_data/demo.sh >/dev/null
	DSCLI=$(CURDIR)/.venv-$*/bin/dscli PYTHONPATH=$(CURDIR) \
		.venv-$*/bin/pytest -m 'not slow' $(or $(ARGS),-n auto $(VERSION_TESTS))

check-wheels: .venv-tools/built
	bash tests/platforms/wheels.sh $(UV)

# The tests' own tools come second, in whatever versions fit.
.venv-lowest/built .venv-newest/built: .venv-%/built: .venv-tools/built $(VENV)/installed pyproject.toml
	$(UV) venv --clear --python $(BIN)/python $(@D)
	$(UV) pip compile pyproject.toml $(EXTRAS) --python $(@D)/bin/python --only-binary :all: \
		--resolution $(if $(filter lowest,$*),lowest-direct,highest) --output-file $(@D)/versions.txt
	$(UV) pip install --python $(@D)/bin/python --requirements $(@D)/versions.txt \
		crc32c duckdb flask flask-cors hypothesis 'moto[s3]' polars protobuf pytest pytest-xdist soundfile trustme
	@$(call command_for,$(@D),$(CURDIR)/$(@D)/bin/python)
	@touch $@

.venv-tools/built:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet uv==0.14.0
	@touch $@

# It gets the usual environment's versions, since a Parquet file names its writer's.
.venv-aarch64/built: .venv-tools/built $(VENV)/dev tests/platforms/sysroot.sh
	@$(call need,command -v apt-get && command -v aarch64-linux-gnu-g++ && command -v qemu-aarch64,g++-aarch64-linux-gnu qemu-user)
	test -x $(@D)/bin/python || bash tests/platforms/sysroot.sh $(@D)
	$(UV) pip freeze --python $(BIN)/python --exclude dscli >$(@D)/versions.txt
	$(UV) pip install --python $(@D)/bin/python --only-binary :all: --constraints $(@D)/versions.txt \
		--requirements pyproject.toml --extra text --extra images \
		crc32c hypothesis nanobind protobuf pytest pytest-xdist
	@$(call command_for,$(@D),$(AARCH64)/bin/python)
	@touch $@

.venv-macos/built: tests/platforms/zig.sh
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet ziglang==0.17.1
	cp $< $(@D)/bin/c++ && cp $< $(@D)/bin/ar && chmod +x $(@D)/bin/c++ $(@D)/bin/ar
	@touch $@
