# The Makefile includes this, and docs/kernel.md says what each target proves.
.PHONY: build-aarch64 test-aarch64 build-clang test-clang build-macos

UV := .venv-tools/bin/uv --quiet --system-certs
AARCH64 := $(CURDIR)/.venv-aarch64
CLANG := $(CURDIR)/.venv-clang
MACOS := $(CURDIR)/.venv-macos
LOWEST := $(CURDIR)/.venv-lowest
EXTRAS := $(patsubst %,--extra %,remote hub text images array-record cluster)
# The tests that compare two builds run the usual one as DSCLI_USUAL.
COMPARED := DSCLI_USUAL="env PYTHONPATH=$(CURDIR) $(BIN)/dscli"
SAME_BYTES := tests/platforms/same_bytes.py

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
