#!/usr/bin/env bash
# Builds the library, unless $LIBRARY names one, and installs the extension under $DESTDIR.
source "$(dirname "$0")/common.sh"
select_postgres

library=${LIBRARY:-$("$ROOT/scripts/cargo.sh" build --release)}
[[ -f $library ]] || die "LIBRARY=$library does not exist"
libraries=${DESTDIR:-}$("$PG_CONFIG" --pkglibdir)
extensions=${DESTDIR:-}$("$PG_CONFIG" --sharedir)/extension
for directory in "$libraries" "$extensions"; do
    mkdir -p "$directory" 2>/dev/null || true
    [[ -w $directory ]] ||
        die "cannot write to $directory; run: sudo make -C $ROOT install PG_CONFIG=$PG_CONFIG LIBRARY=$library"
done

scripts=$(mktemp -d)
trap 'rm -rf "$scripts"' EXIT
"$ROOT/scripts/sql-scripts.sh" "$scripts"

install -C -m 755 "$library" "$libraries/agent_memory.so"
install -C -m 644 "$ROOT/agent_memory.control" "$extensions/agent_memory.control"
install -C -m 644 -t "$extensions" "$scripts"/*
