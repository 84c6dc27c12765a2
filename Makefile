# Every target sets up what it needs in $(VENV). It takes only Python 3.10 or later and a C compiler.

PYTHON ?= python3
VENV ?= .venv
PYTEST_FLAGS ?=
BENCH_FLAGS ?=
CAMPAIGN_FLAGS ?= --programs 50000 --native 0.2 --halide 0.06
HALIDE_FLAGS ?= --programs 9000 --compared 3000
GPU_FLAGS ?= --programs 5300 --opencl 0.11 --vm 0.1 --passes 0.01 --optional 0.01
SANITIZE_FLAGS ?= --programs 3000
GRADIENT_FLAGS ?= --programs 500
WEIGHTS_FLAGS ?=
NOX_FLAGS ?=

BIN := $(VENV)/bin
STAMPS := $(VENV)/stamps
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
EXTENSION_SOURCES := $(filter-out %.so %/__pycache__,$(wildcard pyhalide/_fast/* pyhalide/*.pyx))
EXPANDED := $(patsubst %.in,build/generated/%,$(filter %.pyx.in,$(EXTENSION_SOURCES)))
TYPED := build/typed

.PHONY: demo test autoschedules campaign endurance gpu-autoschedules gpu-campaign gradients halide-campaign installs matrix sanitize planted weights lint bench screenshot build clean

demo: build $(STAMPS)/demo.group
	$(BIN)/python examples/sharpen.py

test: build $(STAMPS)/test.group
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=8 $(PYTEST_FLAGS)

# These install the latest commit outside the checkout. The second needs each Python on PATH.
installs matrix: $(STAMPS)/installs.group
	$(BIN)/nox --tags $@ $(NOX_FLAGS)

# These take long, and go on from where they were stopped.
campaign: build $(STAMPS)/test.group
	$(BIN)/python -m tests.random.campaign build/campaign $(CAMPAIGN_FLAGS)

halide-campaign: build $(STAMPS)/test.group
	$(BIN)/python -m tests.random.campaign build/halide-campaign --halide 1 --vm 0 --reference 0 \
		--native 0 --passes 0 --optional 0 --mutants 0 $(HALIDE_FLAGS)

gpu-campaign: build $(STAMPS)/test.group
	$(BIN)/python -m tests.random.campaign build/gpu-campaign --gpu 1 --reference 1 --native 0 \
		--mutants 0 --large 0 $(GPU_FLAGS)

autoschedules: build $(STAMPS)/test.group
	$(BIN)/python -m tests.autoschedule.campaign build/autoschedules

gpu-autoschedules: build $(STAMPS)/test.group
	$(BIN)/python -m tests.autoschedule.gpu.workloads
	$(BIN)/python -m tests.autoschedule.gpu.counts 1000
	$(BIN)/python -m tests.autoschedule.campaign build/gpu-autoschedules --programs 200 --native 0 \
		--schedules gpu-searched gpu-drawn

sanitize: build $(STAMPS)/test.group
	$(BIN)/python -m tests.random.compiled_campaign build/sanitize $(SANITIZE_FLAGS)

planted: build $(STAMPS)/test.group
	$(BIN)/python -m tests.random.planted build/planted

endurance: build $(STAMPS)/test.group
	$(BIN)/python -m tests.robustness.endurance
	$(BIN)/python -m tests.robustness.interrupting

gradients: build $(STAMPS)/test.group
	$(BIN)/python -m tests.autodiff.differences $(GRADIENT_FLAGS)

# The cost model's weights. It takes about an hour, and goes on from where it was stopped.
weights: build $(STAMPS)/weights.group
	$(BIN)/python -m training all build/weights $(WEIGHTS_FLAGS)

# mypy does not follow package_dir, so it gets a tree of links that is laid out as installed.
lint: build $(STAMPS)/lint.group
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter %.pyx %.pxd %.pxi,$(EXTENSION_SOURCES))
	PATH="$(abspath $(BIN)):$$PATH" cython-lint --no-pycodestyle $(EXPANDED)
	rm -rf $(TYPED) && mkdir -p $(TYPED)/pyhalide
	cd $(TYPED)/pyhalide && ln -s ../../../pyhalide/* ../../../reference .
	cd $(TYPED) && "$(abspath $(BIN))/mypy" --strict --cache-dir ../../.mypy_cache \
		--config-file ../../pyproject.toml pyhalide ../../pytest_pyhalide.py ../../examples ../../benchmarks \
		../../training ../../_pyhalide_command.py

bench: build $(STAMPS)/bench.group
	$(BIN)/python benchmarks/bench.py --engine native $(BENCH_FLAGS)
	$(BIN)/python benchmarks/bench.py --engine vm $(BENCH_FLAGS)
	$(BIN)/python benchmarks/kinds.py --engine native
	$(BIN)/python benchmarks/lowering.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/checking.py
	$(BIN)/python benchmarks/programs.py
	$(BIN)/python benchmarks/memory.py

# The README's picture. It needs chromium.
screenshot: build $(STAMPS)/test.group
	$(BIN)/python -m tests.replay.screenshot

build: $(STAMPS)/built

clean:
	rm -rf build pyhalide/*.so pyhalide/_fast/*.so $(STAMPS)/built

$(STAMPS)/venv:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 10) or sys.exit("pyhalide needs Python 3.10 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	mkdir -p $(STAMPS) && touch $@

$(STAMPS)/%.group: pyproject.toml $(STAMPS)/venv
	$(INSTALL) --group $*
	touch $@

# Installing builds the extensions too. After that, only those that change are rebuilt.
$(STAMPS)/built: setup.py $(STAMPS)/build.group $(EXTENSION_SOURCES)
	@echo "Building the extensions, which takes about a minute the first time."
	$(if $(filter-out $(EXTENSION_SOURCES),$?), \
		PYTHONWARNINGS="ignore:Editable installation" $(INSTALL) --no-build-isolation --editable ., \
		$(BIN)/python setup.py --quiet build_ext --inplace)
	touch $@
