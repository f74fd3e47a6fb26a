#!/usr/bin/env bash
# Runs cargo for the selected PostgreSQL: cargo.sh COMMAND [ARGUMENT...]
# After a build, prints the path of this checkout's copy of the library.
source "$(dirname "$0")/common.sh"
select_postgres
command -v cargo >/dev/null || die "cargo is not on PATH; install Rust from https://rustup.rs"
[[ -e $("$PG_CONFIG" --includedir-server)/postgres.h ]] ||
    die "the headers of PostgreSQL $MAJOR are missing; run: make setup"

cd "$ROOT"
claim_target_directory "pg$MAJOR" -p agent_memory -p agent_memory_audit -p agent_memory_conversation -p agent_memory_search
# A path inside the checkout would make every clone generate the bindings again.
export PGRX_PG_CONFIG_PATH=$PG_CONFIG CPATH=$CACHE/compat
install -CD -m 644 -t "$CPATH" scripts/compat/xlocale.h

cargo "$1" --locked --no-default-features --features "agent_memory/pg$MAJOR" "${@:2}"
if [[ $1 == build ]]; then
    install -C "$CARGO_TARGET_DIR/release/libagent_memory.so" "$WORK/libagent_memory.so"
    echo "$WORK/libagent_memory.so"
fi
