PYTHON ?= python3
CORES ?= 2

.PHONY: study test
study: .venv/installed
	.venv/bin/threshbreed run bermann2021 --out results/bermann2021 --cores $(CORES)

test: .venv/installed
	OMP_NUM_THREADS=1 .venv/bin/python -m pytest -n 2 --dist worksteal

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@
