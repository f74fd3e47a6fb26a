#!/usr/bin/env bash
# Installs into the shared virtualenv each of the given requirements files that has changed.
source "$(dirname "$0")/common.sh"
venv=$CACHE/venv

for requirements in "$@"; do
    stamp=$venv/installed-$(cksum <"$requirements" | cut -d' ' -f1)
    [[ -e $stamp ]] || (
        lock "$CACHE/venv.lock"
        if [[ ! -x $venv/bin/pip ]]; then
            python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
                die "the tests need Python 3.11 or later as python3, not $(python3 --version)"
            python3 -m venv "$venv"
        fi
        echo "Installing $requirements into $venv" >&2
        "$venv/bin/pip" install --quiet --requirement "$requirements"
        touch "$stamp"
    )
done
