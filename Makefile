# A thin front for CMake.
#
#   make            the libraries and the command, in build/
#   make demo       five typical jobs, on the GPU if there is one
#   make test       every test; those that need a GPU are skipped without one
#   make gpu-test   the tests that use a GPU, with no network; fails if there is none
#   make bench      rowfold beside its peers; DATA=DIR adds real data, ARGS="--help" tells more
#   make sweep      searches of random shapes beside their best peers, worst first; ARGS likewise
#   make soak       random problems against the reference, until COUNT results are compared
#   make fuzz       each file parser, for FUZZ_SECONDS
#   make lint       formatters, clang-tidy, ruff and mypy
#   make install    into PREFIX
#   make dist       a manylinux wheel and a source package, in dist/
#   make dist-test  installs those and a git URL in clean environments, and runs jobs with each
#
# Targets that need more than a compiler and CMake install it, and say so: see scripts/require.sh.

BUILD ?= build
DIST ?= dist
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
COUNT ?= 100000000
FUZZ_SECONDS ?= 600

export ROWFOLD_BUILD := $(abspath $(BUILD))
export PATH := $(ROWFOLD_BUILD)/venv/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/python$(if $(PYTHONPATH),:$(PYTHONPATH))
MAKEFLAGS += --no-print-directory

CONFIGURE = cmake -S . -B $(BUILD) $(CMAKE_FLAGS)
COMPILE = cmake --build $(BUILD) --parallel $(JOBS)
CTEST = ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error
PYTEST = python3 -m pytest -q

.PHONY: all demo test gpu-test bench sweep soak fuzz lint install dist dist-test clean

all:
	@scripts/require.sh --name-only compile
	$(CONFIGURE)
	$(COMPILE) --target rowfold rowfold_static rowfold_command rowfold_python

demo:
	@scripts/require.sh compile
	@echo "Building the command in $(BUILD)"
	@scripts/quietly.sh $(CONFIGURE)
	@scripts/quietly.sh $(COMPILE) --target rowfold_command
	@scripts/demo.sh $(BUILD)

test:
	@scripts/require.sh compile formats test
	$(CONFIGURE)
	$(COMPILE)
	$(CTEST)
	$(PYTEST) -m "not packaging"

gpu-test:
	@scripts/require.sh --name-only compile gpu-test
	$(CONFIGURE)
	$(COMPILE)
	$(PYTEST) --require-gpu -m "gpu or every_path"
	$(CTEST) --label-regex gpu

bench:
	@scripts/require.sh compile formats bench
	$(CONFIGURE)
	$(COMPILE) --target rowfold_command rowfold_python rowfold_bench_peers
	python3 -m bench --json $(BUILD)/bench.json $(if $(DATA),--data "$(DATA)") $(ARGS)

sweep:
	@scripts/require.sh compile bench
	$(CONFIGURE)
	$(COMPILE) --target rowfold_python
	python3 -m bench.sweep $(ARGS)

soak:
	@scripts/require.sh compile
	$(CONFIGURE)
	$(COMPILE) --target rowfold-suite
	$(BUILD)/rowfold-suite --soak $(COUNT) --jobs $(JOBS) $(ARGS)

fuzz:
	@scripts/require.sh compile formats fuzz
	tests/fuzz/run.sh $(FUZZ_SECONDS)

lint:
	@scripts/require.sh compile formats mpi lint
	$(CONFIGURE)
	python3 scripts/lint.py $(BUILD)

install:
	@scripts/require.sh --name-only compile
	$(CONFIGURE)
	$(COMPILE) --target rowfold_installed
	cmake --install $(BUILD) --prefix $(PREFIX)

dist:
	@scripts/require.sh compile dist
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/dist.sh $(BUILD)/dist $(DIST) $(CMAKE_FLAGS)

dist-test:
	@scripts/require.sh compile formats test packaging
	$(PYTEST) tests/install/test_dist.py --packages $(DIST) $(ARGS)

clean:
	$(COMPILE) --target clean
