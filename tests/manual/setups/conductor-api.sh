# shellcheck shell=bash disable=SC2034,SC2154
python() { "$GUESTS_TARGET/python-clients/bin/python" "$@"; }
