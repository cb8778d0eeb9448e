# shellcheck shell=bash disable=SC2034,SC2154
deploy greeter
job=$(wharfie enqueue greeter '{}')
until_dead() { until wharfie jobs show "$job" --json | jq -e '.state == "dead"' >/dev/null; do sleep 0.05; done; }
wharfie() {
  [[ $1 == replay || $2 == retry ]] && until_dead
  run_wharfie "$@"
}
# It takes any payload, and so stands for the mended code.
GUEST=probe
mkdir tests
