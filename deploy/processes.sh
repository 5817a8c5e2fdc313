#!/usr/bin/env bash
# A Prefect server, a Dask scheduler and Dask workers as separate processes, until Ctrl-C.
#
#   deploy/processes.sh [N_WORKERS]
#
# Neither server asks for a password, so both listen on loopback unless HOST_ADDRESS is set.
set -euo pipefail

workers=${1:-$(getconf _NPROCESSORS_ONLN)}
host=${HOST_ADDRESS:-127.0.0.1}
prefect_port=${PREFECT_PORT:-4200}
scheduler_port=${SCHEDULER_PORT:-8786}
dashboard_port=${DASHBOARD_PORT:-8787}
logs=${LOG_DIR:-$(mktemp -d)}
export PREFECT_SERVER_ANALYTICS_ENABLED=false DO_NOT_TRACK=1

pids=()
start() {
    local name=$1
    shift
    "$@" >"$logs/$name.log" 2>&1 &
    pids+=($!)
}
trap 'kill "${pids[@]}" 2>/dev/null; wait' EXIT
trap 'exit 0' INT TERM

start prefect prefect server start --host "$host" --port "$prefect_port"
start scheduler dask scheduler --host "$host" --port "$scheduler_port" \
    --dashboard-address "$host:$dashboard_port"
start workers dask worker "tcp://$host:$scheduler_port" --host "$host" --no-dashboard \
    --dashboard-address "$host:0" --nworkers "$workers" --nthreads 1

all_running() {
    for pid in "${pids[@]}"; do
        kill -0 "$pid" 2>/dev/null || { echo "A process has stopped; see $logs" >&2; exit 1; }
    done
}
api="http://$host:$prefect_port/api"
until python -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' "$api/health" 2>/dev/null; do
    all_running
    sleep 1
done

cat <<END
Ready. Logs are in $logs. In another terminal:
  export PREFECT_API_URL=$api
  annotate run SOURCE --store STORE --scheduler tcp://$host:$scheduler_port
END
while sleep 1; do all_running; done
