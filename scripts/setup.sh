#!/usr/bin/env bash
# Installs what is missing for a purpose, or names the command that would: setup.sh PURPOSE...
# The purposes are build, python, test, lint and pgvector.
source "$(dirname "$0")/common.sh"
packages=()

# want PACKAGE [PROGRAM]: a Debian package, unless it is installed or the program is at hand.
want() {
    PATH=$PATH:/usr/sbin command -v "${2:-}" >/dev/null ||
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$1" 2>/dev/null) == installed ]] ||
        packages+=("$1")
}

apt_offers() {
    [[ $(LC_ALL=C apt-cache policy "$1" 2>/dev/null) == *Candidate:\ [0-9]* ]]
}

update_apt_once() {
    if ((EUID == 0)) && [[ -z ${updated:-} ]] && command -v apt-get >/dev/null; then
        apt-get update -qq
        updated=yes
    fi
}

from_conda_forge() {
    local prefix=$CACHE/pg$PG verb=create
    [[ -d $prefix/conda-meta ]] && verb=install
    echo "Fetching $* from conda-forge into $prefix" >&2
    micromamba "$verb" --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

# Sets `debian` to the major version if the server is, or is going to be, Debian's.
choose_server() {
    local pg_config
    if pg_config=$(find_pg_config); then
        if [[ $("$pg_config" --bindir) =~ ^/usr/lib/postgresql/(1[5-8])/ ]]; then
            debian=${BASH_REMATCH[1]}
        fi
        return
    fi
    [[ -z ${PG_CONFIG:-} ]] || die "PG_CONFIG=$PG_CONFIG does not exist"
    update_apt_once
    for debian in ${PG:-18 17 16 15}; do
        apt_offers "postgresql-$debian" && return
    done
    debian=
    if [[ -n ${PG:-} ]] && command -v micromamba >/dev/null; then
        from_conda_forge "postgresql=$PG"
    else
        die "apt offers no PostgreSQL ${PG:-15 to 18}. Run \`sudo apt-get update\`, or add the" \
            "repository of https://wiki.postgresql.org/wiki/Apt, or install micromamba and add PG=${PG:-18}"
    fi
}

want_pgvector() {
    if [[ -n $debian ]] && apt_offers "postgresql-$debian-pgvector"; then
        want "postgresql-$debian-pgvector"
    elif [[ ! -e $("$(find_pg_config)" --sharedir)/extension/vector.control ]]; then
        if [[ -z ${PG:-} || -n ${PG_CONFIG:-} ]] || ! command -v micromamba >/dev/null; then
            die "this needs pgvector: install it for the selected server, or install micromamba and add PG=18"
        fi
        from_conda_forge "postgresql=$PG" pgvector
    fi
}

install_packages() {
    local install=(apt-get install --no-install-recommends "${packages[@]}")
    ((EUID == 0)) || die "some packages are missing. Run this, then try again:"$'\n'"  sudo ${install[*]}"
    update_apt_once
    # Upgrading a server's package restarts its clusters, which is for their owner to decide.
    if [[ $(pg_lsclusters 2>/dev/null) == *online* ]] &&
        grep -qE '^Inst postgresql-([0-9]+|common) \[' <<<"$("${install[@]}" --simulate)"; then
        die "this would upgrade and restart a running PostgreSQL. When that suits you, run:"$'\n'"  sudo ${install[*]}"
    fi
    echo "Installing ${packages[*]}" >&2
    DEBIAN_FRONTEND=noninteractive "${install[@]}" --yes -qq >&2
}

debian=
choose_server
for purpose in "$@"; do
    case $purpose in
    build)
        [[ -z $debian ]] || { want "postgresql-$debian" && want "postgresql-server-dev-$debian"; }
        [[ -n ${LIBRARY:-} ]] || { want build-essential g++ && want clang clang && want libclang-dev; }
        ;;
    python) python3 -c 'import ensurepip' 2>/dev/null || want python3-venv ;;
    test)
        want pgbouncer pgbouncer
        want procps pgrep
        want git git
        want dpkg-dev dpkg-shlibdeps
        want nodejs node
        want npm npm
        # Ubuntu has Chromium only as a snap.
        grep -qx ID=ubuntu /etc/os-release || want chromium chromium
        want libfaketime
        if [[ -n $debian ]]; then want "postgresql-$debian-plproxy" && want "postgresql-$debian-repack"; fi
        ;;
    lint) want shellcheck shellcheck && want nodejs node && want npm npm ;;
    pgvector) want_pgvector ;;
    *) die "unknown purpose $purpose" ;;
    esac
done

if ((${#packages[@]} == 0)); then
    exit
elif command -v apt-get >/dev/null; then
    install_packages
else
    echo "Without apt, see to it yourself that you have the equivalents of: ${packages[*]}" >&2
fi
