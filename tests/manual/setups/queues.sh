# shellcheck shell=bash disable=SC2034,SC2154
for queue in mail ledger thumbnails albums; do wharfie queues set $queue --create; done
echo '{"photo": 1}' >photos.ndjson
job=$(wharfie enqueue mail '{}')
