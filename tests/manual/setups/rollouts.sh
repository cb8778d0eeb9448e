# shellcheck shell=bash disable=SC2034,SC2154
deploy greeter
printf '[config]\nnew = true\n' >>wharfie.toml
