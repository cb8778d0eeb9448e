# shellcheck shell=bash disable=SC2034,SC2154
touch secret.txt
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hooks -keyout key.pem -out chain.pem
