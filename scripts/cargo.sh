#!/usr/bin/env bash
# Runs cargo for the selected PostgreSQL: cargo.sh COMMAND [ARGUMENT...]
# After a build, prints the path of this checkout's copy of the library.
source "$(dirname "$0")/common.sh"
select_postgres
command -v cargo >/dev/null || die "cargo is not on PATH; install Rust from https://rustup.rs"
[[ -e $("$PG_CONFIG" --includedir-server)/postgres.h ]] ||
    die "the headers of PostgreSQL $MAJOR are missing; run: make setup"

export PGRX_PG_CONFIG_PATH=$PG_CONFIG CPATH=$CACHE/compat CARGO_TARGET_DIR=$CACHE/target/pg$MAJOR
mkdir -p "$CARGO_TARGET_DIR"
lock "$CARGO_TARGET_DIR/lock"
# A path inside the checkout would make every clone generate the bindings again.
install -CD -m 644 -t "$CPATH" "$ROOT/scripts/compat/xlocale.h"
cd "$ROOT"

# Clones share the compiled dependencies. Cargo judges our own crates by file times,
# which say nothing across clones, so it has to forget them when the clone changes.
if [[ $(cat "$CARGO_TARGET_DIR/checkout" 2>/dev/null) != "$ROOT" ]]; then
    for profile in dev release; do
        cargo clean --quiet --profile "$profile" -p agent_memory -p agent_memory_search
    done
    echo "$ROOT" >"$CARGO_TARGET_DIR/checkout"
fi

cargo "$1" --locked --no-default-features --features "agent_memory/pg$MAJOR" "${@:2}"
if [[ $1 == build ]]; then
    install -C "$CARGO_TARGET_DIR/release/libagent_memory.so" "$WORK/libagent_memory.so"
    echo "$WORK/libagent_memory.so"
fi
