PYTHON ?= python3
# A uv on the PATH is used as it is; otherwise pip puts one in .tools and the system stays untouched.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --no-sync

.PHONY: demo test lint install

demo: install
	$(RUN) nigra demo

test: install
	$(RUN) pytest --numprocesses logical --maxprocesses 4 --dist loadfile

lint: install
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

install: $(UV)
	$(UV) sync --locked

.tools/bin/uv:
	$(PYTHON) -m pip install --quiet --target .tools uv
