#!/usr/bin/env bash
# Installs the extension into this checkout's own copy of the server, and prints its bindir.
source "$(dirname "$0")/common.sh"
select_postgres
lock "$WORK/lock"

bindir=$("$ROOT/scripts/copy-server.sh" "$WORK/server")
DESTDIR=$WORK/server "$ROOT/scripts/install.sh"
echo "$bindir"
