# shellcheck shell=bash disable=SC2034,SC2154
GUEST=folder
cp guests/folder/wharfie.toml .
mkdir share
echo 'a secret' >records365-secret
