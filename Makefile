PYTHON ?= python3
# The oldest Python that skort supports, and the newest with wheels.
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.14
TARGET_arm = aarch64-linux-gnu
TARGET_windows = x86_64-windows-gnu
CROSS_TARGET ?= $(TARGET_arm)

TRAINING_BUILD = onnxruntime-training-cpu==1.19.2
# scikit-learn 1.8 doesn't know the frames of polars 2.
LOWER_BOUNDS = "polars<2" $(shell sed -n 's/^  *\(.*\)>=\([^,]*\).*/\1==\2/p' setup.cfg)
TEST_EXTRAS = .[test,dask]
DEVELOPMENT = .venv/extra-lint,test,dask
PIP = -m pip --quiet --disable-pip-version-check
INSTALL = $(PIP) install --no-compile
PYTEST = -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

LIBRARY = skort/_runtime/kernels.bin
CPP = $(wildcard native/*.cpp native/*.h)
ask-build = $(shell $(PYTHON) -c "from native import build; print($(1))")
# With no compiler on the path, ziglang gets an environment of its own.
ZIG := $(if $(call ask-build,*build.requirements()),.venv-zig/ready)
BUILD = $(if $(ZIG),.venv-zig/bin/python,$(PYTHON)) native/build.py
WERROR = -Werror
SANITIZED = build/sanitized

export ORT_DISABLE_TELEMETRY ?= 1
# Every environment is an editable install, and uses the one library that make builds.
export SKORT_BUILD_KERNELS = 0
# Like pip, uv then trusts the certificates that the system does.
export UV_SYSTEM_CERTS ?= true
# pip compiles no module, so those that are imported should be compiled only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint test-standard test-exhaustive test-training \
	training-environment test-sanitized test-matrix test-oldest test-newest test-install \
	test-cross test-arm test-windows docs notebooks bench bench-peers test-published clean

# A newer compiler's warning must not stop a first try.
demo:
	$(MAKE) --jobs 2 WERROR= .venv/skort $(LIBRARY)
	.venv/bin/python -m skort

test:
	$(MAKE) --jobs 2 $(DEVELOPMENT) $(LIBRARY)
	$(MAKE) --jobs 2 --output-sync lint test-standard

# All that `test` leaves out. What needs one processor runs beside something else.
test-all:
	$(MAKE) --jobs 2 --output-sync test-arm test-install test-published
	$(MAKE) test-exhaustive test-training test-sanitized .venv/extra-docs
	$(MAKE) --jobs 2 --output-sync test-newest docs notebooks

lint: $(DEVELOPMENT)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/clang-format --dry-run --Werror $(CPP)
	.venv/bin/mypy
	.venv/bin/lint-imports

test-standard: $(DEVELOPMENT) $(LIBRARY)
	.venv/bin/python $(PYTEST) -m "not exhaustive"

test-exhaustive: $(DEVELOPMENT) $(LIBRARY)
	.venv/bin/python $(PYTEST) -m exhaustive

# The training build, with the oldest scikit-learn.
test-training: training-environment $(LIBRARY)
	@if [ -e .venv-training/ready ]; then \
		SKORT_REQUIRE_BUILDER=1 .venv-training/bin/python $(PYTEST); \
	fi

training-environment: .venv/skort
	@if .venv/bin/python $(PIP) install --dry-run --no-deps $(TRAINING_BUILD); then \
		$(MAKE) .venv-training/ready; \
	else \
		echo "$(TRAINING_BUILD) has no wheel here: skipping the tests on that runtime."; \
		test -z "$$CI"; \
	fi

# Fine-tunes models from huggingface.co, and runs the notebook that does.
test-published: $(LIBRARY)
	@if $(MAKE) .venv-published/ready && .venv-published/bin/python -m benchmarks.published; \
	then \
		.venv-published/bin/python -m pytest --quiet -s tests/published && \
		PATH="$(CURDIR)/.venv-published/bin:$$PATH" \
			.venv-published/bin/jupyter execute $(FLAGS) notebooks/online/*.ipynb; \
	else \
		echo "PyTorch or the published models can't be downloaded: skipping their tests."; \
		test -z "$$CI"; \
	fi

test-sanitized: $(DEVELOPMENT) $(SANITIZED)/kernels.bin
	bash .ci/check-sanitized .venv/bin/python $(SANITIZED)/kernels.bin

test-matrix: test-oldest test-newest

test-oldest: $(LIBRARY)
	$(OLDEST_PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/python $(INSTALL) --editable "$(TEST_EXTRAS)" $(LOWER_BOUNDS)
	.venv-oldest/bin/python $(PYTEST) $(TESTS)

test-newest: $(LIBRARY)
	$(NEWEST_PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/python $(INSTALL) --editable "$(TEST_EXTRAS)" "scikit-learn>=1.10"
	.venv-newest/bin/python -c "import skort; skort.show_versions()"
	.venv-newest/bin/python $(PYTEST) $(TESTS)

test-install:
	PYTHON=$(PYTHON) bash .ci/check-install

test-cross: .venv-zig/ready
	.venv-zig/bin/python native/build.py --target $(CROSS_TARGET) $(WERROR) \
		--output build/$(CROSS_TARGET)/kernels.bin

test-arm test-windows: test-%:
	$(MAKE) test-cross CROSS_TARGET=$(TARGET_$*)
	bash .ci/check-emulated $* build/$(TARGET_$*)/kernels.bin

docs: .venv/extra-docs
	.venv/bin/python -m sphinx --fail-on-warning --fresh-env --quiet docs docs/_build

notebooks: .venv/extra-docs $(LIBRARY)
	PATH="$(CURDIR)/.venv/bin:$$PATH" .venv/bin/jupyter execute $(FLAGS) notebooks/*.ipynb

bench: .venv/extra-bench $(LIBRARY)
	.venv/bin/python -m benchmarks.jobs
	.venv/bin/python -m benchmarks
	.venv/bin/python -m benchmarks.release
	.venv/bin/python -m benchmarks.serving
	.venv/bin/python -m benchmarks.tabular

bench-peers: .venv-peers/ready .venv-published/ready $(LIBRARY)
	.venv-peers/bin/python -m benchmarks.peers
	.venv-peers/bin/python -m benchmarks.tabular realmlp realmlp-further
	.venv-published/bin/python -m benchmarks.fine_tuning

clean:
	rm -rf .venv .venv-* build dist docs/_build docs/generated $(LIBRARY)

$(LIBRARY): $(CPP) native/build.py | $(ZIG)
	$(BUILD) $(WERROR)

$(SANITIZED)/kernels.bin: $(CPP) native/build.py
	CXX=g++ $(PYTHON) native/build.py --output $@ -O1 -g1 -DSKORT_GUARD_PAGES \
		-fsanitize=address,undefined -fno-sanitize-recover=all

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/bin/uv: | .venv/bin/pip
	.venv/bin/python $(INSTALL) uv

.venv/skort: setup.cfg | .venv/bin/pip
	.venv/bin/python $(INSTALL) --editable .
	touch $@

# The extras have over a hundred packages, which uv installs several times faster.
.venv/extra-%: setup.cfg | .venv/bin/uv
	.venv/bin/uv pip install --quiet --python .venv --editable ".[$*]"
	touch .venv/skort $@

.venv-training/ready: setup.cfg
	$(PYTHON) -m venv --clear .venv-training
	.venv-training/bin/python $(INSTALL) --editable "$(TEST_EXTRAS)" \
		$(filter scikit-learn==% "polars%,$(LOWER_BOUNDS))
	.venv-training/bin/python $(PIP) uninstall --yes onnxruntime
	.venv-training/bin/python $(INSTALL) $(TRAINING_BUILD)
	touch $@

.venv-zig/ready: native/build.py
	$(PYTHON) -m venv .venv-zig
	.venv-zig/bin/python $(INSTALL) "$(call ask-build,build.ZIGLANG)"
	touch $@

.venv-published/ready: setup.cfg
	$(PYTHON) -m venv .venv-published
	.venv-published/bin/python $(INSTALL) --editable ".[published]"
	touch $@

.venv-peers/ready: setup.cfg
	$(PYTHON) -m venv --clear .venv-peers
	.venv-peers/bin/python $(PIP) install --editable ".[bench]" torch==2.13.0 skorch jax pytabkit
	touch $@
