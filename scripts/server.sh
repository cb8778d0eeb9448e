# shellcheck shell=bash
# For scripts that need a throwaway server. Sourcing this makes the folder $scratch, which goes when the script ends.

scratch=$(mktemp -d)
server=
trap 'stop_server; rm -rf "$scratch"' EXIT
# The user's own settings must not lead these scripts to a real server or database.
unset "${!WHARFIE_@}" "${!CAMUNDA_@}" "${!ZEEBE_@}" "${!CONDUCTOR_@}" "${!OTEL_@}"
export XDG_STATE_HOME=$scratch/state

# start_server BINARY [SETTING…] serves a new data folder on a free port, and exports its URL and token.
start_server() {
  local folder line
  folder=$(mktemp -d -p "$scratch")
  mkfifo "$folder/greeting"
  server_log=$folder/log
  "$1" serve --listen 127.0.0.1:0 --data "$folder/data" "${@:2}" >"$folder/greeting" 2>"$server_log" &
  server=$!
  read -r line <"$folder/greeting" || { cat "$server_log" >&2; return 1; }
  WHARFIE_TOKEN=$(<"$folder/data/admin-token")
  export WHARFIE_URL=${line#listening on } WHARFIE_TOKEN
}

stop_server() {
  [[ -z $server ]] || { kill "$server" && wait "$server"; } || true
  server=
}
