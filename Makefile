# PYTHON is an interpreter, or a version that uv finds or downloads.
PYTHON ?= $(shell cat .python-version)
BIN := .venv/bin
READY := .venv/ready
UV := $(or $(shell command -v uv),.uv/bin/uv)
EXTRAS := all,dev$(if $(shell nvidia-smi -L 2> /dev/null | grep GPU),$(shell echo ,cuda))
PYTEST := -m pytest -n 2 --dist worksteal

NO_UV := SameFit needs uv, and python3 has no pip that could install it: see https://docs.astral.sh/uv/
NO_PYTHON := SameFit needs Python 3.14, and uv could not find or download '$(PYTHON)' as that: install it, or name it with PYTHON=/path/to/python

# uv installs no bytecode, and without any, each import would compile its framework again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-gpu lint setup lock benchmarks publish

run: $(READY)
	$(BIN)/python -m bench run $(ARGS)

test: $(READY)
	$(BIN)/python $(PYTEST) -m "not slow and not gpu" $(ARGS)

test-slow: $(READY)
	$(BIN)/python $(PYTEST) -m slow $(ARGS)

# An interpreter that is named here is used as it is, with the frameworks that it has.
ifeq ($(origin PYTHON),file)
test-gpu: $(READY)
test-gpu: PYTHON = $(BIN)/python
endif
test-gpu:
	PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) -m pytest tests/backends/test_gpu.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmarks: $(READY)
	$(BIN)/python -m pytest tests/benchmarks $(ARGS)

publish: $(READY)
	$(BIN)/python -m benchmarks.publish $(ARGS)

lock: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --python-version $(shell cat .python-version) \
		--extra all --extra cuda --extra dev --no-annotate --custom-compile-command "make lock" \
		--output-file constraints.txt pyproject.toml

setup: $(READY)

# The last step compiles the numba backend and, beside it, the bytecode of the largest imports.
$(READY): pyproject.toml constraints.txt .python-version | $(UV)
	@$(UV) run --quiet --no-project --python "$(PYTHON)" python -c \
		'import sys; sys.exit(sys.version_info < (3, 14))' 2> /dev/null \
		|| { echo "$(NO_PYTHON)" >&2; exit 1; }
	$(UV) venv --quiet --allow-existing --seed --python "$(PYTHON)" .venv
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --editable '.[$(EXTRAS)]'
	for code in 'import keras' 'import torch; torch.optim.SGD([torch.zeros(1)])'; \
		do $(BIN)/python -c "$$code" 2> /dev/null; done & \
		$(BIN)/python -m bench check numba > /dev/null && wait
	touch $@

# From outside the clone, where pyenv would look for the interpreter of .python-version.
.uv/bin/uv:
	@cd / && python3 -m pip install --quiet --target "$(CURDIR)/.uv" uv 2> /dev/null \
		|| { echo "$(NO_UV)" >&2; exit 1; }
