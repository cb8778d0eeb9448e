# shellcheck shell=bash disable=SC2034,SC2154
echo '{"private_key": "…"}' >key.json
