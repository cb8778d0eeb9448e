# shellcheck shell=bash disable=SC2034,SC2154
echo 'a key' >key.pem
