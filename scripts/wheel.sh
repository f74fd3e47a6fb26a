#!/usr/bin/env bash
# Builds the platform wheel: wheel.sh INSTALLED OUTPUT, where INSTALLED is install.sh's DESTDIR.
# It carries Debian's server unchanged, with the extension and every library but the C library.
source "$(dirname "$0")/common.sh"
select_postgres
installed=$1 output=$2

bindir=$("$PG_CONFIG" --bindir)
pkglibdir=$("$PG_CONFIG" --pkglibdir)
sharedir=$("$PG_CONFIG" --sharedir)
# conda's programs, for one, stop working when they are moved.
if [[ $bindir != /usr/lib/postgresql/$MAJOR/bin ]]; then
    echo "agent_memory: no wheel, since only a server from apt can be carried in one" >&2
    exit
fi

"$ROOT/scripts/venv.sh" "$ROOT/scripts/requirements.txt"
python=$CACHE/venv/bin/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
(cd "$ROOT/python" && "$python" -m hatchling build --target wheel --directory "$scratch" &>/dev/null) ||
    die "hatchling cannot build python/"
"$python" -m wheel unpack --dest "$scratch/unpacked" "$scratch"/*.whl >/dev/null
cd "$scratch"/unpacked/*

# The programs find their files relative to themselves, so the tree keeps its shape.
bundle=agent_memory/local/postgresql
mkdir -p "$bundle"/{lib,licenses}
programs=("$bindir"/{postgres,initdb,pg_config} "$pkglibdir"/{plpgsql,dict_snowball}.so)
cp -RL --parents -t "$bundle" "${programs[@]}" \
    "$sharedir"/{*.{bki,sql,txt,sample},timezonesets,tsearch_data,extension/plpgsql*}
cp -RT "$installed" "$bundle"

owner() {
    dpkg-query --search "*/$(basename "$(realpath "$1")")" | sed -n '1s/: .*//p'
}

packages=("postgresql-$MAJOR")
needed=$(ldd "${programs[@]}" "$installed$pkglibdir/agent_memory.so" | awk '$2 == "=>" {print $3}' | sort -u)
for library in $needed; do
    package=$(owner "$library")
    [[ -n $package ]] || die "no Debian package owns $library, so its licence is unknown"
    if [[ $package != libc6:* ]]; then
        cp -L "$library" "$bundle/lib"
        packages+=("$package")
    fi
done

for package in "${packages[@]%%:*}"; do
    cp -L "/usr/share/doc/$package/copyright" "$bundle/licenses/$package" ||
        die "the licence of $package is missing; reinstall it with its documentation"
done
cp -RL /usr/share/common-licenses "$bundle/licenses"
{
    echo "These packages' files are here unchanged. Each command fetches the source of one."
    # shellcheck disable=SC2016 # dpkg-query fills these in.
    dpkg-query --show --showformat 'apt-get source ${source:Package}=${source:Version}\n' "${packages[@]}" |
        sort -u
} >"$bundle/licenses/SOURCES"

glibc=$(getconf GNU_LIBC_VERSION | tr -c '0-9\n' ' ' | awk '{print $1 "_" $2}')
sed -i -e 's/^Root-Is-Purelib: .*/Root-Is-Purelib: false/' \
    -e "s/^Tag: .*/Tag: py3-none-manylinux_${glibc}_$(uname -m)/" ./*.dist-info/WHEEL
mkdir "$scratch/packed"
"$python" -m wheel pack --build-number "${MAJOR}pg" --dest-dir "$scratch/packed" . >/dev/null
cp "$scratch"/packed/*.whl "$output"
echo "$output/$(basename "$scratch"/packed/*.whl)"
