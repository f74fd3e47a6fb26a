#!/usr/bin/env bash
# Runs every linter, and fails at the end if any of them did.
source "$(dirname "$0")/common.sh"
cd "$ROOT"
PATH=$CACHE/venv/bin:$PATH
failed=()

check() {
    echo "== ${*:1:3}"
    "$@" || failed+=("${*:1:2}")
}

sources() {
    git ls-files --cached --others --exclude-standard "$@"
}

mapfile -t shell < <(sources '*.sh' .ci/run)
mapfile -t typed < <(sources 'python/*.py' 'bench/*.py' 'examples/*.py' 'pg_test/harness/*.py' |
    grep -Ev '(^|/)(tests/|test_[^/]*$|conftest\.py$)')

check cargo fmt --all --check
check scripts/cargo.sh clippy --release --workspace --all-targets -- -D warnings
check cargo fmt --manifest-path fuzz/Cargo.toml --check
check fuzz/run.sh clippy
check ruff check .
check ruff format --check .
check mypy "${typed[@]}"
check npm run lint --silent --prefix typescript
check shellcheck --external-sources --source-path SCRIPTDIR "${shell[@]}"

((${#failed[@]} == 0)) || die "these failed: ${failed[*]}"
