#!/usr/bin/env bash
# Keeps a copy of the selected server, without the extension, under the given directory,
# and prints its bindir. The original is never written to.
source "$(dirname "$0")/common.sh"
select_postgres

stage=$1
bindir=$("$PG_CONFIG" --bindir)
trees=("$("$PG_CONFIG" --pkglibdir)" "$("$PG_CONFIG" --sharedir)")
[[ -x $bindir/postgres ]] || die "$bindir holds no server; run: make setup"

prefix=$(dirname "$bindir")

# PostgreSQL finds its files relative to its executable, so links to them will do.
mirror_tree() {
    for tree in "${trees[@]}"; do
        mkdir -p "$stage$tree"
        cp -RsT "$tree" "$stage$tree"
    done
    find "$stage" -name 'agent_memory*' -type l -delete
    # Programs are copied, since the server resolves a link to itself.
    mkdir -p "$stage$bindir"
    cp -L --remove-destination "$bindir"/{postgres,initdb,psql,pgbench,vacuumdb,pg_*} "$stage$bindir"
}

# conda patches its prefix into the programs, after which they cannot be moved.
clone_environment() {
    micromamba env export --explicit --prefix "$prefix" >"$WORK/packages.txt"
    micromamba create --quiet --yes --prefix "$stage$prefix" --file "$WORK/packages.txt" >&2
}

origin=$(stat -c '%n %i %Y' "$bindir/postgres" "${trees[0]}" "${trees[1]}/extension")
if [[ $(cat "$stage/origin" 2>/dev/null) != "$origin" ]]; then
    [[ ! -e $stage/origin ]] || rm -rf "$stage"
    mkdir -p "$stage"
    : >"$stage/origin"
    if [[ -d $prefix/conda-meta ]]; then clone_environment; else mirror_tree; fi
    echo "$origin" >"$stage/origin"
fi
[[ $("$stage$bindir/pg_config" --sharedir) == "$stage"/* ]] ||
    die "the server in $bindir cannot be relocated; choose another with PG=18"

echo "$stage$bindir"
