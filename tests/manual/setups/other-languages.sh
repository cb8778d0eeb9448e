# shellcheck shell=bash disable=SC2034,SC2154
# This page has the only guest with no SDK, so it is compiled in the brief run too.
cargo() { "$REAL_CARGO" "$@" && ln -s "$CARGO_TARGET_DIR" target; }
rm Cargo.toml
