#!/usr/bin/env bash
# Builds the last release from git, stages it in a server of its own, and prints that server's bindir.
source "$(dirname "$0")/../../scripts/common.sh"
select_postgres

commit=b2ab67d
release=$CACHE/releases/$commit
mkdir -p "$release"
lock "$release/lock"

if [[ ! -d $release/source ]]; then
    git -C "$ROOT" cat-file -e "$commit^{commit}" 2>/dev/null ||
        die "the upgrade tests need commit $commit; run: git fetch --unshallow"
    mkdir -p "$release/unpacking"
    git -C "$ROOT" archive "$commit" | tar -x -C "$release/unpacking"
    mv "$release/unpacking" "$release/source"
fi

export PG_CONFIG AGENT_MEMORY_CACHE=$CACHE LIBRARY=$release/pg$MAJOR.so
if [[ ! -e $LIBRARY ]]; then
    built=$("$release/source/scripts/cargo.sh" build --release)
    mv "$built" "$LIBRARY"
fi
"$release/source/scripts/stage.sh"
