# shellcheck shell=bash
# What every page's examples start with: a server, and a worker's folder with the example workers in it.
set -euo pipefail
source "$ROOT/scripts/server.sh"
binary=$TEST_WHARFIE_BINARY
REAL_CARGO=$(command -v cargo)
# GUEST is the built component that stands for a worker with no source of its own.
export REAL_CARGO GUEST=hello PATH=$ROOT/tests/manual/bin:$PATH XDG_CACHE_HOME=$scratch/cache
export CARGO_TARGET_DIR=$GUESTS_TARGET no_proxy=127.0.0.1

kept=$GUESTS_TARGET/manual
mkdir -p "$kept" "$scratch/work"
cd "$scratch/work"
echo '[workspace]' >Cargo.toml
for manifest in "$ROOT"/guests/*/wharfie.toml; do
  example=guests/$(basename "${manifest%/*}")
  mkdir -p "$example"
  touch "$example/Cargo.toml"
  sed -E "s|https?://[^/\"]+|http://$OUTSIDE|" "$manifest" >"$example/wharfie.toml"
done

# A server runs as if in another terminal, in place of the one before.
serve() {
  stop_server
  start_server "$binary" "$@"
  ln -sfn "${server_log%/*}/data" wharfie-data
  find "$kept" -name '*.cwasm' -exec ln -sf -t wharfie-data/cache {} +
}

# Compiling is most of what a session costs, so the next run of the tests is spared it.
keep_compiled_code() {
  find "$scratch" -type f -path '*/data/cache/*.cwasm' -exec mv -t "$kept" {} \;
  find "$kept" -type f -mtime +0 -delete
}

# Runs until the first deploy has been tried, and then gets Ctrl-C.
dev() {
  local log=$scratch/dev.log
  "$binary" dev --listen 127.0.0.1:0 --data "$scratch/dev" "$@" >"$log" 2>&1 &
  until grep -qs '^Watching' "$log" || ! kill -0 $!; do sleep 0.05; done
  kill $!
  cat "$log"
  wait $! && grep -q '^Deployed' "$log"
}

run_wharfie() {
  case " $* " in
  " serve "*) serve "${@:2}" ;;
  " dev "*) dev "${@:2}" ;;
  *" secrets set "*) "$binary" "$@" <<<"what the user types" ;;
  *) "$binary" "$@" ;;
  esac
}

wharfie() { run_wharfie "$@"; }
curl() { command curl --silent --show-error --fail-with-body "$@"; }

exits_with() {
  local status=0
  "${@:2}" || status=$?
  ((status == $1)) || { echo "it exited with $status, not with $1"; return 1; }
}

# deploy NAME [SECTION…] makes this folder a worker of that name, and deploys it.
deploy() {
  printf '%s\n' "name = \"$1\"" "${@:2}" >wharfie.toml
  wharfie deploy
}

serve
