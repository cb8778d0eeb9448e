# shellcheck shell=bash disable=SC2034,SC2154
wharfie queues set orders --create
