#!/usr/bin/env bash
# Builds a tarball, a .deb and a wheel for the selected PostgreSQL, into the given directory.
source "$(dirname "$0")/common.sh"
select_postgres
output=$(realpath -m "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$output"

DESTDIR=$scratch/installed "$ROOT/scripts/install.sh"
cd "$scratch"
library=installed$("$PG_CONFIG" --pkglibdir)/agent_memory.so
strip --strip-debug "$library"

# lay_out LIBRARY_DIRECTORY EXTENSION_DIRECTORY DOCUMENTATION_DIRECTORY
lay_out() {
    install -D -m 644 -t "$1" "$library"
    install -D -m 644 -t "$2" "installed$("$PG_CONFIG" --sharedir)"/extension/*
    install -D -m 644 -t "$3" "$ROOT"/{LICENSE,README.md,CHANGELOG.md,scripts/router.sql}
    cp -R "$ROOT/docs" "$3"
}

tarball=agent_memory-$VERSION-pg$MAJOR-linux-$(uname -m)
lay_out "$tarball/lib" "$tarball/extension" "$tarball/doc"
tar --create --gzip --sort name --owner 0 --group 0 --file "$output/$tarball.tar.gz" "$tarball"
echo "$output/$tarball.tar.gz"

name=postgresql-$MAJOR-agent-memory
architecture=$(dpkg --print-architecture)
lay_out "deb/usr/lib/postgresql/$MAJOR/lib" "deb/usr/share/postgresql/$MAJOR/extension" \
    "deb/usr/share/doc/$name"
mv "deb/usr/share/doc/$name"/{LICENSE,copyright}
# dpkg-shlibdeps insists on a source package's control file, even an empty one.
mkdir debian deb/DEBIAN
touch debian/control
libraries=$(dpkg-shlibdeps -O --warnings=0 "$library" 2>shlibdeps.log) || die "$(cat shlibdeps.log)"
cat >deb/DEBIAN/control <<CONTROL
Package: $name
Version: $VERSION-1
Architecture: $architecture
Maintainer: the agent_memory developers
Installed-Size: $(du -sk deb/usr | cut -f1)
Depends: postgresql-$MAJOR, ${libraries#*=}
Section: database
Priority: optional
Description: long-term memory for LLM agents, guarded against poisoning
 A PostgreSQL extension that keeps an agent's memories inside tenant and user
 boundaries, with provenance, expiry, review and an audit trail.
 .
 Add agent_memory to shared_preload_libraries and restart the server before
 running CREATE EXTENSION agent_memory.
CONTROL
deb=$output/${name}_$VERSION-1_$architecture.deb
dpkg-deb --root-owner-group -Zgzip --build deb "$deb" >/dev/null
echo "$deb"

"$ROOT/scripts/wheel.sh" "$scratch/installed" "$output"
