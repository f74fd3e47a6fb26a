#!/usr/bin/env bash
# Installs into the shared virtualenv each of the given requirements files that has changed.
source "$(dirname "$0")/common.sh"
venv=$CACHE/venv

for requirements in "$@"; do
    stamp=$venv/installed-$(cksum <"$requirements" | cut -d' ' -f1)
    [[ -e $stamp ]] || (
        lock "$CACHE/venv.lock"
        [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
        echo "Installing $requirements into $venv" >&2
        "$venv/bin/pip" install --quiet --requirement "$requirements"
        touch "$stamp"
    )
done
