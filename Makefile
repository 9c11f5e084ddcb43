# `make test` needs the Python of .python-version, because TensorFlow, h5py and cocotb have no later build.
# `make demo` also runs on later versions.
TEST_PYTHON_VERSION := $(shell cat .python-version)
# python3 is resolved outside the checkout, where pyenv does not insist on the version of .python-version.
PYTHON ?= $(shell python$(TEST_PYTHON_VERSION) -c "" 2>/dev/null && echo python$(TEST_PYTHON_VERSION) \
	|| (cd / && python3 -c "import sys; print(sys.executable)") || echo python3)
PYTHON_VERSION := $(shell $(PYTHON) -c "import sys; print('%d.%d' % sys.version_info[:2])")
VENV := .venv/python-$(PYTHON_VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
REQUIREMENTS := pyproject.toml constraints.txt requirements/core.txt requirements/training.txt
PROGRAMS := cc c++ clang arm-none-eabi-gcc qemu-system-arm git ghdl yosys iverilog tclsh cmake arduino-builder \
	chromium cppcheck qemu-arm qemu-aarch64 arm-linux-gnueabihf-gcc aarch64-linux-gnu-gcc \
	node npm verilator riscv64-unknown-elf-gcc qemu-system-riscv32
PACKAGES := gcc g++ clang libclang-rt-dev gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm git \
	chromium cppcheck ghdl yosys iverilog tcl cmake arduino-builder qemu-user gcc-arm-linux-gnueabihf libc6-dev-armhf-cross \
	gcc-aarch64-linux-gnu libc6-dev-arm64-cross verilator gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf qemu-system-misc
# Without cached bytecode, every subprocess of the tests would compile NumPy and SciPy again.
unexport PYTHONDONTWRITEBYTECODE
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# With a worker on every core, more threads in each worker only add contention.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadfile
WHEEL_ENVIRONMENT := $(CURDIR)/build/wheel
TYPE_CHECK_DIRECTORY := build/typed

.PHONY: demo test exhaustive quick coverage lint tools packages wheel check-python check-test-python

demo: .venv/installed
	$(BIN)/pulsesmith demo

# The two installations run in parallel, unless pip has to wait for a compiler.
test: check-test-python
	$(MAKE) $(if $(shell command -v cc),--jobs 2) tools lint
	$(PYTEST) -m "not exhaustive"

exhaustive: tools .venv/installed-dev
	$(PYTEST) -m exhaustive

quick: lint
	$(PYTEST) -m "not slow and not exhaustive"

# Subprocesses are measured too. The HTML report is build/coverage/index.html.
coverage: tools .venv/installed-dev
	$(PYTEST) --cov --cov-report term --cov-report html:build/coverage $(TESTS)

# The wheel as a user gets it, with the newest libraries. `make wheel PYTHON=python3.15` selects the interpreter.
wheel: check-python
	rm -rf $(WHEEL_ENVIRONMENT) && $(PYTHON) -m venv $(WHEEL_ENVIRONMENT)
	$(WHEEL_ENVIRONMENT)/bin/python -m pip wheel --quiet --no-deps --wheel-dir $(WHEEL_ENVIRONMENT) .
	$(WHEEL_ENVIRONMENT)/bin/python -m pip install --quiet $(WHEEL_ENVIRONMENT)/*.whl pytest
	cd $(WHEEL_ENVIRONMENT) && bin/pulsesmith demo
	for example in $(CURDIR)/examples/*/run.sh; do \
		directory=$$(mktemp -d) && (cd $$directory && PATH=$(WHEEL_ENVIRONMENT)/bin:$$PATH sh $$example) && rm -r $$directory || exit; \
	done

# mypy and import-linter cannot follow setuptools' mapping of four directories into the package, so they get links.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(TYPE_CHECK_DIRECTORY) && mkdir -p $(TYPE_CHECK_DIRECTORY)/pulsesmith
	cd $(TYPE_CHECK_DIRECTORY)/pulsesmith && ln -s ../../../pulsesmith/* $(addprefix ../../../,training codegen targets templates) .
	cd $(TYPE_CHECK_DIRECTORY) && ln -s ../../benchmarks ../../tests . && ../../$(BIN)/mypy \
		--config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p pulsesmith -p benchmarks
	cd $(TYPE_CHECK_DIRECTORY) && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache

tools: packages .venv/micropython/fetched .venv/board/installed .venv/pico/fetched

.venv/micropython/fetched: tests/install_micropython.sh $(VENV) | packages
	tests/install_micropython.sh .venv/micropython
	touch $@

.venv/board/installed: tests/install_board_python.sh requirements/board.txt $(VENV) | packages
	tests/install_board_python.sh .venv/board

.venv/pico/fetched: tests/install_pico.sh tests/debian_13.sh tests/support/rp2040/package.json $(VENV) | packages
	tests/install_pico.sh .venv/pico
	touch $@

packages:
	@if command -v apt-get >/dev/null; then \
		if [ "$$(dpkg-query -W -f '$${db:Status-Status}\n' $(PACKAGES) 2>&1 | sort -u)" != installed ]; then \
			$(SUDO) apt-get update -qq && \
			$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(PACKAGES); \
		fi; \
	else \
		for program in $(PROGRAMS); do \
			command -v $$program >/dev/null || echo "Install $$program, or the tests that need it cannot run."; \
		done; \
	fi

PYTHON_ADVICE := Install Python $(TEST_PYTHON_VERSION), for example with \`uv python install $(TEST_PYTHON_VERSION)\` or \
	\`pyenv install $(TEST_PYTHON_VERSION)\`, or give its path as PYTHON=.

check-python:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 14))" || { \
		echo "pulsesmith needs Python 3.14 or later, but $(PYTHON) is $(or $(PYTHON_VERSION),missing). $(PYTHON_ADVICE)" >&2; \
		exit 1; }

check-test-python:
	@[ "$(PYTHON_VERSION)" = $(TEST_PYTHON_VERSION) ] || { \
		echo "The tests need Python $(TEST_PYTHON_VERSION), but $(PYTHON) is $(or $(PYTHON_VERSION),missing). $(PYTHON_ADVICE)" >&2; \
		exit 1; }

# An environment of another Python version is replaced.
$(VENV): | check-python
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/installed: $(REQUIREMENTS) $(VENV)
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: $(REQUIREMENTS) requirements/pynq.txt $(VENV) | check-test-python
	$(INSTALL) --editable ".[dev]"
	$(INSTALL) --no-deps --requirement requirements/pynq.txt
	touch $@ .venv/installed
