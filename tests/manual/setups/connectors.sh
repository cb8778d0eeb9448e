# shellcheck shell=bash disable=SC2034,SC2154
GUEST=polyglot
mkdir share
# The page goes on in the new project's folder.
cd() { builtin cd "$1" && ln -s ../guests ../share .; }
# Each server here has new data, where a user's would still have the queue.
wharfie() { if [[ $1 == serve ]]; then serve "${@:2}" && "$binary" queues set items --create; else run_wharfie "$@"; fi; }
