# shellcheck shell=bash disable=SC2034,SC2154
cp "$(wharfie build guests/hello)" mail.wasm
export WHARFIE_CAMUNDA_URL=http://$OUTSIDE
