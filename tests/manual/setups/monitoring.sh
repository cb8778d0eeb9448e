# shellcheck shell=bash disable=SC2034,SC2154
wharfie secrets set STRIPE_KEY
deploy orders '[allow]' 'secrets = ["STRIPE_KEY"]'
wharfie secrets delete STRIPE_KEY --force
wharfie namespaces create acme
WHARFIE_NAMESPACE=acme deploy mail
for _ in 1 2 3; do exits_with 4 wharfie --namespace acme enqueue mail '{}' --wait; done
