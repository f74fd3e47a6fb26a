# shellcheck shell=bash
# Sourced by every script: where things are kept, and which PostgreSQL is meant.
set -euo pipefail
shopt -s inherit_errexit
umask 022

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
VERSION=$(sed -n "s/^default_version = '\(.*\)'/\1/p" "$ROOT/agent_memory.control")
export ROOT VERSION

die() {
    echo "agent_memory: $*" >&2
    exit 1
}

# PostgreSQL refuses to run as root, and the user that runs it instead cannot enter root's home.
if ((EUID == 0)); then
    CACHE=${AGENT_MEMORY_CACHE:-/var/tmp/agent_memory}
else
    CACHE=${AGENT_MEMORY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/agent_memory}
fi
mkdir -p "$CACHE"
[[ -O $CACHE && ! -L $CACHE ]] ||
    die "$CACHE is a link or belongs to another user; set AGENT_MEMORY_CACHE to a directory of yours"

# Prints the pg_config that $PG_CONFIG, or else the major version $PG, or else PATH names.
find_pg_config() {
    local candidate
    if [[ -n ${PG_CONFIG:-} || -z ${PG:-} ]]; then
        command -v "${PG_CONFIG:-pg_config}"
        return
    fi
    # Ours comes first, because it has pgvector for the benchmarks.
    for candidate in "$CACHE/pg$PG" "/usr/lib/postgresql/$PG" "/usr/pgsql-$PG"; do
        if [[ -x $candidate/bin/pg_config ]]; then
            echo "$candidate/bin/pg_config"
            return
        fi
    done
    return 1
}

# Sets PG_CONFIG, MAJOR, and WORK, this checkout's own directory for that version.
select_postgres() {
    local found
    found=$(find_pg_config) ||
        die "cannot find ${PG_CONFIG:-the pg_config of PostgreSQL${PG:+ $PG}}; set PG_CONFIG, or run: make setup${PG:+ PG=$PG}"
    PG_CONFIG=$(realpath -s "$found")
    MAJOR=$("$PG_CONFIG" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
    ((MAJOR >= 15 && MAJOR <= 18)) ||
        die "$PG_CONFIG is PostgreSQL $MAJOR, but 15 to 18 are supported; set PG_CONFIG, or add PG=18"
    WORK=$CACHE/checkouts/$(cksum <<<"$ROOT $PG_CONFIG" | cut -d' ' -f1)-pg$MAJOR
    mkdir -p "$WORK"
}

# Waits for the lock file $1, and holds it until the script or subshell ends.
lock() {
    local descriptor
    exec {descriptor}>"$1"
    flock "$descriptor"
}

# claim_target_directory NAME CARGO_CLEAN_ARGUMENT...
# Clones share the compiled dependencies. Cargo judges our own crates by file times,
# which say nothing across clones, so it has to forget them when the clone changes.
claim_target_directory() {
    export CARGO_TARGET_DIR=$CACHE/target/$1
    mkdir -p "$CARGO_TARGET_DIR"
    lock "$CARGO_TARGET_DIR/lock"
    if [[ $(cat "$CARGO_TARGET_DIR/checkout" 2>/dev/null) != "$ROOT" ]]; then
        cargo clean --quiet --release "${@:2}"
        echo "$ROOT" >"$CARGO_TARGET_DIR/checkout"
    fi
}
