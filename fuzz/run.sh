#!/usr/bin/env bash
# run.sh SECONDS [TARGET...] fuzzes each target for that long; run.sh clippy lints them.
# The corpus and any crashing input stay in the cache. Pass such a file to the target to repeat it.
source "$(dirname "$0")/../scripts/common.sh"
cd "$ROOT/fuzz"
host=$(rustc --print host-tuple)
claim_target_directory fuzz --target "$host" -p agent_memory_fuzz -p agent_memory_conversation -p agent_memory_search

# libFuzzer's coverage counters, which need neither a nightly compiler nor cargo-fuzz.
# Naming the target keeps them out of build scripts.
export RUSTFLAGS="-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table
    -Cllvm-args=-sanitizer-coverage-trace-compares"
if [[ $1 == clippy ]]; then
    exec cargo clippy --release --target "$host" -- -D warnings
fi
cargo build --release --target "$host"

targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(basename -s .rs src/bin/*.rs)
for target in "${targets[@]}"; do
    found=$CACHE/fuzz/$target
    mkdir -p "$found/corpus"
    [[ ! -d seeds/$target ]] || cp seeds/"$target"/* "$found/corpus"
    RUST_BACKTRACE=0 "$CARGO_TARGET_DIR/$host/release/$target" -seed=1 -max_total_time="$1" \
        -timeout=10 -rss_limit_mb=1024 -artifact_prefix="$found/" "$found/corpus" 2>"$found/log" ||
        die "fuzzing $target failed:"$'\n'"$(tail -n 30 "$found/log")"
    echo "fuzz $target: $(tail -n 1 "$found/log")"
done
