#!/usr/bin/env bash
# The topology of compose.yaml as plain processes on loopback, until Ctrl-C: a Prefect server, a
# Dask scheduler, Dask workers and an S3 server. One that dies is started again.
#
#   deploy/processes.sh STATE_DIR [N_WORKERS]
#
# STATE_DIR keeps the bucket, Prefect's database and the logs. SeaweedFS (`weed`) must be on PATH.
# With POSTGRES=1 and its programs on PATH, Prefect uses PostgreSQL in place of SQLite.
# The eight ports after S3_PORT must be free too.
set -euo pipefail

mkdir -p "${1:?give a folder for the state}"
state=$(cd "$1" && pwd)
workers=${2:-$(getconf _NPROCESSORS_ONLN)}
host=127.0.0.1
: "${PREFECT_PORT:=4200}" "${SCHEDULER_PORT:=8786}" "${DASHBOARD_PORT:=8787}" "${S3_PORT:=8333}"
command -v weed >/dev/null || { echo "Install SeaweedFS: weed is not on PATH" >&2; exit 2; }

# For the parts of SeaweedFS, and PostgreSQL. A port that the system picked might be given to
# another of our processes before its own is ready to listen.
read -ra spare < <(seq -s ' ' $((S3_PORT + 1)) $((S3_PORT + 8)))

(umask 077; cat >"$state/env") <<END
export PREFECT_API_URL=http://$host:$PREFECT_PORT/api
export AWS_ENDPOINT_URL=http://$host:$S3_PORT
export AWS_ACCESS_KEY_ID=annotate
export AWS_SECRET_ACCESS_KEY=$(python -c 'import secrets; print(secrets.token_hex(16))')
export AWS_DEFAULT_REGION=us-east-1
export AWS_EC2_METADATA_DISABLED=true
END
source "$state/env"
export PREFECT_HOME=$state/prefect PREFECT_SERVER_ANALYTICS_ENABLED=false DO_NOT_TRACK=1
export PREFECT_SERVER_CORS_ALLOWED_ORIGINS=http://$host:$PREFECT_PORT
export DASK_CONFIG=$(cd "$(dirname "$0")/.." && pwd)/annotate_dask/cluster/dask.yaml

keep_running() {
    local name=$1
    shift
    (
        trap 'kill $! 2>/dev/null; wait; exit' TERM
        while true; do
            "$@" >>"$state/$name.log" 2>&1 &
            echo $! >"$state/$name.pid"
            wait $! 2>/dev/null || sleep 1
        done
    ) &
}
await() {
    local name=$1 deadline=$((SECONDS + 300))
    shift
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            echo "$name did not start. $state/$name.log ends with:" >&2
            tail -n 20 "$state/$name.log" >&2
            exit 1
        fi
        sleep 1
    done
}
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
trap 'exit 0' INT TERM

mkdir -p "$state/s3"
keep_running s3 weed server -s3 -dir="$state/s3" -ip=$host -ip.bind=$host -master.telemetry=false \
    -s3.port="$S3_PORT" -s3.port.grpc="${spare[0]}" -s3.port.iceberg=0 \
    -master.port="${spare[1]}" -master.port.grpc="${spare[2]}" -master.raftHashicorp \
    -volume.port="${spare[3]}" -volume.port.grpc="${spare[4]}" \
    -filer.port="${spare[5]}" -filer.port.grpc="${spare[6]}" \
    -volume.max=0 -master.volumeSizeLimitMB=256 -volume.preStopSeconds=0

if [ -n "${POSTGRES:-}" ]; then
    mkdir -p "$state/postgres"
    as_owner=(env)
    if ((EUID == 0)); then # PostgreSQL refuses to run as root.
        chown nobody "$state/postgres"
        as_owner=(setpriv --reuid nobody)
    fi
    [ -e "$state/postgres/PG_VERSION" ] ||
        "${as_owner[@]}" initdb -D "$state/postgres" -U prefect -A trust >"$state/postgres.log"
    keep_running postgres "${as_owner[@]}" postgres -D "$state/postgres" -h $host -p "${spare[7]}" -k ""
    await postgres pg_isready -U prefect -h $host -p "${spare[7]}"
    export PREFECT_API_DATABASE_CONNECTION_URL=postgresql+asyncpg://prefect@$host:${spare[7]}/postgres
fi

keep_running prefect prefect server start --host $host --port "$PREFECT_PORT"
keep_running scheduler dask scheduler --host $host --port "$SCHEDULER_PORT" \
    --dashboard-address "$host:$DASHBOARD_PORT"
keep_running workers dask worker "tcp://$host:$SCHEDULER_PORT" --host $host --no-dashboard \
    --dashboard-address $host:0 --nworkers "$workers" --nthreads 1

await prefect python -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' "$PREFECT_API_URL/health"
await s3 python -c '
import s3fs
fs = s3fs.S3FileSystem()
fs.makedirs("annotate", exist_ok=True)
fs.pipe("annotate/.ready", b"yes")'

cat <<END
Ready. In another terminal:
  source $state/env
  annotate run SOURCE --store s3://annotate/store --scheduler tcp://$host:$SCHEDULER_PORT
END
wait
