PYTHON ?= python3
# For test-matrix: the oldest Python that skort supports, and the newest with wheels.
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.14

TRAINING_BUILD = onnxruntime-training-cpu==1.19.2
LOWER_BOUNDS = $(shell sed -n 's/^  *\(.*\)>=\([^,]*\).*/\1==\2/p' setup.cfg)
TEST_EXTRAS = .[test,dask]
PIP = -m pip --quiet --disable-pip-version-check
PYTEST = -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

export ORT_DISABLE_TELEMETRY ?= 1

.PHONY: demo test lint test-standard test-training training-environment test-matrix \
	test-oldest test-newest test-newest-python test-install docs notebooks bench \
	bench-peers clean

demo: .venv/skort
	.venv/bin/python -m skort

# The second environment is installed while the linters run.
test: .venv/extra-lint .venv/extra-test .venv/extra-dask
	$(MAKE) --jobs 2 lint training-environment
	$(MAKE) test-standard test-training

lint: .venv/extra-lint .venv/extra-test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test-standard: .venv/extra-test .venv/extra-dask
	.venv/bin/python $(PYTEST)

test-training: training-environment
	@if [ -e .venv-training/ready ]; then .venv-training/bin/python $(PYTEST); fi

training-environment: .venv/skort
	@if .venv/bin/python $(PIP) install --dry-run --no-deps $(TRAINING_BUILD); then \
		$(MAKE) .venv-training/ready; \
	else \
		echo "$(TRAINING_BUILD) has no wheel here: skipping the tests on that runtime."; \
		test -z "$$CI"; \
	fi

test-matrix: test-oldest test-newest test-newest-python

# $(call test-afresh,python,requirements) runs the suite in a new environment.
define test-afresh
	$(1) -m venv --clear .venv-matrix
	.venv-matrix/bin/python $(PIP) install --editable "$(TEST_EXTRAS)" $(2)
	.venv-matrix/bin/python -c "import skort; skort.show_versions()"
	.venv-matrix/bin/python $(PYTEST)
endef

test-oldest:
	$(call test-afresh,$(OLDEST_PYTHON),$(LOWER_BOUNDS))

test-newest:
	$(call test-afresh,$(PYTHON))

test-newest-python:
	$(call test-afresh,$(NEWEST_PYTHON))

test-install:
	PYTHON=$(PYTHON) bash .ci/check-install

docs: .venv/extra-docs
	.venv/bin/python -m sphinx --fail-on-warning --fresh-env --quiet docs docs/_build

notebooks: .venv/extra-docs
	PATH="$(CURDIR)/.venv/bin:$$PATH" .venv/bin/jupyter execute $(FLAGS) notebooks/*.ipynb

bench: .venv/extra-bench
	.venv/bin/python -m benchmarks
	.venv/bin/python -m benchmarks.recipe

bench-peers: .venv-peers/ready
	.venv-peers/bin/python -m benchmarks.peers

clean:
	rm -rf .venv .venv-* build dist docs/_build docs/generated

.venv/skort: setup.cfg
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) install --editable .
	touch $@

.venv/extra-%: .venv/skort
	.venv/bin/python $(PIP) install --editable ".[$*]"
	touch $@

.venv-training/ready: setup.cfg
	$(PYTHON) -m venv --clear .venv-training
	.venv-training/bin/python $(PIP) install --editable "$(TEST_EXTRAS)"
	.venv-training/bin/python $(PIP) uninstall --yes onnxruntime
	.venv-training/bin/python $(PIP) install $(TRAINING_BUILD)
	touch $@

.venv-peers/ready: setup.cfg
	$(PYTHON) -m venv --clear .venv-peers
	.venv-peers/bin/python $(PIP) install --editable . torch==2.13.0 skorch jax
	touch $@
