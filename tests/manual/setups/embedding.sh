# shellcheck shell=bash disable=SC2034,SC2154
cargo() { "${binary%/*}/examples/$3" "${@:5}"; }
