# Each target makes the virtual environment that it needs.
PYTHON ?= python3
BENCH = cd benchmarks && env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE ../.venv-bench/bin/python

.PHONY: demo test lint docs bench bench-accuracy bench-paper test-oldest

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py

test: .venv/ready
	.venv/bin/python -m pytest -q -n 2

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

docs: .venv/ready
	.venv/bin/sphinx-build -W --keep-going -b html docs docs/_build/html

bench: .venv-bench/ready
	$(BENCH) -m speed

bench-accuracy: .venv-bench/ready
	$(BENCH) field.py
	$(BENCH) field.py --ablation
	$(BENCH) field.py --planning
	$(BENCH) accuracy.py
	$(BENCH) competitions.py
	$(BENCH) regressors.py
	$(BENCH) selection.py

bench-paper: .venv-bench/ready
	$(BENCH) paper.py

test-oldest: .venv-oldest/ready
	.venv-oldest/bin/python -m pytest -q -n 2

.venv-demo/ready: setup.cfg constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -c constraints.txt -e .
	touch $@

.venv/ready: setup.cfg constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -c constraints.txt -e ".[test,lint,docs]"
	touch $@

# The peers cap pandas below the pinned release. BackPACK, which curvlinops requires, would bring
# torchvision, and does not need it here.
.venv-bench/ready: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q $$(grep ^torch== constraints.txt) -e ".[benchmark]"
	$(@D)/bin/pip install -q --no-deps backpack-for-pytorch curvlinops-for-pytorch
	touch $@

.venv-oldest/ready: setup.cfg
	$(PYTHON) -m venv $(@D)
	sed -n '/^install_requires/,/^$$/s/>=/==/p' setup.cfg > $(@D)/oldest.txt
	$(@D)/bin/pip install -q -c $(@D)/oldest.txt -e ".[test]"
	touch $@
