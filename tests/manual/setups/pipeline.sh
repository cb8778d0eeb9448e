# shellcheck shell=bash disable=SC2034,SC2154
mkdir -p share/reports
touch share/reports/2030.pdf
serve --mount files=share:rw
wharfie deploy guests/folder
wharfie queues set items --create
wharfie connections create acme --worker folder --destination items
