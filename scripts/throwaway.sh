#!/usr/bin/env bash
# Runs psql, with the given arguments, in a new cluster that is removed when psql ends.
source "$(dirname "$0")/common.sh"
bindir=$("$ROOT/scripts/stage.sh")

# Any of libpq's variables could lead psql to a real server.
unset "${!PG@}"
directory=$(mktemp -d -t agent_memory-XXXXXX)
export PGHOST=$directory PGDATA=$directory/data PGUSER=postgres PGDATABASE=postgres

as_owner=(env -C "$directory")
if ((EUID == 0)); then
    chown nobody "$directory"
    as_owner+=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
fi

clean_up() {
    "${as_owner[@]}" "$bindir/pg_ctl" stop --silent --mode immediate 2>/dev/null || true
    rm -rf "$directory"
}
trap clean_up EXIT

"${as_owner[@]}" "$bindir/initdb" --no-sync --auth trust --username postgres \
    --encoding UTF8 --locale C.UTF-8 >/dev/null
cat >>"$PGDATA/postgresql.conf" <<CONF
shared_preload_libraries = 'agent_memory'
agent_memory.reap_interval = '1s'
listen_addresses = ''
unix_socket_directories = '$directory'
CONF
"${as_owner[@]}" "$bindir/pg_ctl" start --silent --log server.log ||
    die "the server did not start: $(cat "$directory/server.log")"

"$bindir/psql" --no-psqlrc --quiet --set ON_ERROR_STOP=1 --output /dev/null \
    --file "$ROOT/scripts/demo/setup.sql"
"$bindir/psql" --no-psqlrc "$@"
