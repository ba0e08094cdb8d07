PYTHON ?= python3
BIN := .venv/bin
NODE_TESTS := tests/mcp_server/typescript
# `make quick` runs the tests under these paths, except those with a marker such as `slow` or `sshd`.
QUICK := test_structure.py model waits logs platforms/qnx platforms/slog2 formats docs \
	contract/test_catalogue.py builds/diagnostics/test_parsing.py session/policy
# The whole job comes first, as it is the longest: an agent builds and crashes a program, and a person approves.
QUICK_MAIN_JOB := end_to_end/test_main_job.py::test_with_the_screen_started_first

.PHONY: demo quick test lint bench reference screenshots test-packages

demo: .venv/installed
	@.ci/system-packages demo
	$(BIN)/qnx-workbench demo

quick: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder -m 'not (slow or sshd or qemu or fuse or browser or node)' \
		$(addprefix tests/,$(QUICK_MAIN_JOB) $(QUICK))

# Three workers keep two cores busy while tests wait.
test: lint
	$(BIN)/pytest -n 3 --dist loadfile $(TESTS)

lint: test-packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: test-packages
	@.ci/system-packages bench
	$(BIN)/pytest --timeout 900 $(or $(TESTS),tests/benchmarks/test_*.py)

reference: .venv/installed-dev
	$(BIN)/python -m tests.docs.tool_reference
	$(BIN)/python -m tests.docs.key_reference > docs/keys.md

# In a PID namespace, so that the pictures have short pids.
screenshots: test-packages
	@.ci/system-packages screenshots
	unshare -rpf --mount-proc $(BIN)/python -m tests.screenshots

test-packages: .venv/installed-dev
	@.ci/system-packages test
	@$(BIN)/python -m compileall -q qnx_workbench
	@$(MAKE) --no-print-directory -s $(NODE_TESTS)/node_modules

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || .ci/system-packages venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

# uv is several times faster, but does not read a mirror from pip's settings.
.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[dev]' \
		|| $(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed

# Without npm, the tests that need these skip.
$(NODE_TESTS)/node_modules: $(NODE_TESTS)/package.json
	if command -v npm >/dev/null; then cd $(NODE_TESTS) && npm install --no-audit --no-fund --loglevel error && touch node_modules; fi
