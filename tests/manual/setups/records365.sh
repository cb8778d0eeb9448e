# shellcheck shell=bash disable=SC2034,SC2154
GUEST=folder
mkdir share
echo 'a secret' >records365-secret
