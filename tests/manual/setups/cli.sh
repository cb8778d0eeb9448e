# shellcheck shell=bash disable=SC2034,SC2154
deploy hello '[queues.hello]' '[queues.mail]' '[queues.resize]'
echo '{"name": "Ada"}' | tee people.ndjson >photo.png
echo '[{"payload": {"name": "Ada"}, "key": "a"}]' >jobs.json
