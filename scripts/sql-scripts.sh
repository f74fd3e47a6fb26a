#!/usr/bin/env bash
# Writes the install script, and an update script for each sql/upgrade/from-VERSION.sql, into the given directory.
source "$(dirname "$0")/common.sh"
output=$(realpath "$1")
cd "$ROOT/sql"
LC_COLLATE=C

# The library's functions come before the tables, whose defaults and indexes call them.
library=(install/library/*.sql)
rest=(install/{schema,common,agent,review,admin,transfer,audit}/*.sql install/security/{policies,adopt,grants}.sql)

# awk ends each file with a newline, so a last comment cannot swallow the next file's first line.
as_written() {
    awk 1 "$@"
}

# The same declarations, for a database that has some of them already.
over_existing() {
    as_written "$@" | sed -E 's/^CREATE (FUNCTION|AGGREGATE|VIEW|TRIGGER) /CREATE OR REPLACE \1 /
                              s/^CREATE (TABLE|INDEX|UNIQUE INDEX) /&IF NOT EXISTS /'
}

as_written preamble.sql install/setup/{roles,types}.sql "${library[@]}" "${rest[@]}" >"$output/agent_memory--$VERSION.sql"
for changes in upgrade/from-*.sql; do
    from=$(basename "${changes/from-/}" .sql)
    {
        as_written preamble.sql upgrade/prepare.sql
        over_existing "${library[@]}"
        as_written "$changes"
        over_existing "${rest[@]}"
        as_written upgrade/finish.sql
    } >"$output/agent_memory--$from--$VERSION.sql"
done
