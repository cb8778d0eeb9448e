#!/bin/sh
# Fuzzes the parser and the evaluator for $1 seconds (60 by default), starting from the tests' examples.
# Needs stable Rust and a C++ compiler.
set -eu
cd "$(dirname "$0")"
mkdir -p corpus artifacts
sed -n '/^#/d; s/ ==> .*//p' ../tests/examples.txt | split -l 1 - corpus/example-
coverage="-Cpasses=sancov-module"
for option in level=4 inline-8bit-counters pc-table trace-compares; do
    coverage="$coverage -Cllvm-args=-sanitizer-coverage-$option"
done
# Naming the target keeps the instrumentation out of build scripts.
RUSTFLAGS="$coverage --cfg fuzzing -Cdebug-assertions -Copt-level=1" \
    cargo run --release --target "$(rustc --print host-tuple)" -- \
    corpus -artifact_prefix=artifacts/ -max_total_time="${1:-60}" -timeout=20 -rss_limit_mb=1024 -print_final_stats=1
