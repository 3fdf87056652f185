PYTHON ?= python3
VENV ?= .venv
INSTALL ?= $(VENV)/bin/python -m pip install --quiet --constraint constraints.txt
# There are more workers than cores, since many tests wait for a server or a timeout.
# Without bytecode, each of the tests' many processes would compile its modules again.
PYTEST = PYTHONDONTWRITEBYTECODE= $(VENV)/bin/pytest --dist loadfile --no-loadscope-reorder

.PHONY: demo quick test lint bench

demo: $(VENV)/.core
	$(VENV)/bin/simshard demo
	@echo "To have simshard on your PATH: source $(VENV)/bin/activate"

# The tests that need no Prefect server.
quick: $(VENV)/.test
	$(PYTEST) --numprocesses 3 --ignore tests/integration -m "not integration"

test: $(VENV)/.test
	$(PYTEST) --numprocesses 4

bench: $(VENV)/.bench
	$(VENV)/bin/python -m benchmarks $(ONLY)

# mypy cannot follow flows/ and tasks/ into the package, so it checks an installed wheel.
lint: $(VENV)/.lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	rm -rf build
	$(INSTALL) --no-deps --target build/site .
	cd build/site && $(abspath $(VENV))/bin/mypy --config-file $(CURDIR)/pyproject.toml -p simshard

$(VENV)/.core: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("simshard needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(VENV)/.core
	$(INSTALL) --editable '.[$*]'
	touch $@
