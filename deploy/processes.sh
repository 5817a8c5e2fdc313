#!/usr/bin/env bash
# The topology of compose.yaml as plain processes on loopback, until Ctrl-C: a Prefect server, a
# Dask scheduler, Dask workers and an S3 server. One that dies is started again.
#
#   deploy/processes.sh STATE_DIR [N_WORKERS]
#
# STATE_DIR keeps the bucket, Prefect's database and the logs. SeaweedFS (`weed`) must be on PATH.
# With POSTGRES=1 and its programs on PATH, Prefect uses PostgreSQL in place of SQLite.
# The seven ports after S3_PORT must be free too.
#
# The servers ask for passwords or a certificate, which are made anew at each start. Clients get
# them from STATE_DIR/env. They never go on a command line, where other users would see them.
set -euo pipefail

mkdir -p "${1:?give a folder for the state}"
umask 077
state=$(cd "$1" && pwd)
workers=${2:-$(getconf _NPROCESSORS_ONLN)}
host=127.0.0.1
: "${PREFECT_PORT:=4200}" "${SCHEDULER_PORT:=8786}" "${DASHBOARD_PORT:=8787}" "${S3_PORT:=8333}"
command -v weed >/dev/null || { echo "Install SeaweedFS: weed is not on PATH" >&2; exit 2; }
command -v openssl >/dev/null || { echo "Install OpenSSL: openssl is not on PATH" >&2; exit 2; }

# For the parts of SeaweedFS. A port that the system picked might be given to another of our
# processes before its own is ready to listen.
read -ra spare < <(seq -s ' ' $((S3_PORT + 1)) $((S3_PORT + 7)))

mkdir -p "$state"/{s3,prefect,dask,keys}
touch "$state"/{env,scheduler.log}
chmod go= "$state"/{s3,prefect,dask,keys,env,*.log}
new_secret() { openssl rand -hex 24; }
# One self-signed certificate is the authority, the servers' and the clients'.
certificate=$state/keys/certificate.pem key=$state/keys/key.pem
openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=annotate \
    -addext "subjectAltName=IP:$host" -keyout "$key" -out "$certificate" 2>"$state/keys/log"
dashboard_token=$(new_secret)

cat >"$state/env" <<END
export PREFECT_API_URL=http://$host:$PREFECT_PORT/api
export PREFECT_API_AUTH_STRING=$(new_secret)
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$(printf %q "$certificate")
export DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT=$(printf %q "$certificate")
export DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY=$(printf %q "$key")
export DASK_DISTRIBUTED__DASHBOARD__LINK='http://{host}:{port}/status?token=$dashboard_token'
export AWS_ENDPOINT_URL=http://$host:$S3_PORT
export AWS_ACCESS_KEY_ID=annotate
export AWS_SECRET_ACCESS_KEY=$(new_secret)
export AWS_DEFAULT_REGION=us-east-1
export AWS_EC2_METADATA_DISABLED=true
END
source "$state/env"
export PREFECT_HOME=$state/prefect PREFECT_SERVER_ANALYTICS_ENABLED=false DO_NOT_TRACK=1
export PREFECT_SERVER_CORS_ALLOWED_ORIGINS=http://$host:$PREFECT_PORT
export PREFECT_SERVER_API_AUTH_STRING=$PREFECT_API_AUTH_STRING
export ANNOTATE_DASHBOARD_TOKEN=$dashboard_token DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__{SCHEDULER,WORKER}__CERT="$certificate"
export DASK_DISTRIBUTED__COMM__TLS__{SCHEDULER,WORKER}__KEY="$key"
export DASK_TEMPORARY_DIRECTORY=${DASK_TEMPORARY_DIRECTORY:-$state/dask}
# Without these, SeaweedFS gives the bucket's files to anyone on its other ports.
export WEED_JWT_{SIGNING,FILER_SIGNING}{,_READ}_KEY="$(new_secret)" WEED_GRPC_CA=$certificate
export WEED_GRPC_{MASTER,VOLUME,FILER,S3,CLIENT}_CERT="$certificate"
export WEED_GRPC_{MASTER,VOLUME,FILER,S3,CLIENT}_KEY="$key"
export DASK_CONFIG=$(cd "$(dirname "$0")/.." && pwd)/annotate_dask/cluster/dask.yaml

# A Dask worker that is restarting as its scheduler stops waits for that scheduler without end.
stop() {
    local deadline=$((SECONDS + 40))
    kill "$1" 2>/dev/null || return 0
    while kill -0 "$1" 2>/dev/null; do
        ((SECONDS < deadline)) || kill -KILL "$1"
        sleep 0.2
    done
}
keep_running() {
    local name=$1
    shift
    (
        trap 'stop $!; exit' TERM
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

keep_running s3 weed server -s3 -dir="$state/s3" -ip=$host -ip.bind=$host -master.telemetry=false \
    -disableHttp -s3.port="$S3_PORT" -s3.port.grpc="${spare[0]}" -s3.port.iceberg=0 \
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
    # It has no port. Its socket is in its data folder, which is private.
    keep_running postgres "${as_owner[@]}" postgres -D "$state/postgres" -h "" -k "$state/postgres"
    await postgres pg_isready -U prefect -d postgres -h "$state/postgres"
    export PREFECT_API_DATABASE_CONNECTION_URL="postgresql+asyncpg://prefect@/postgres?host=$state/postgres"
fi

keep_running prefect prefect server start --host $host --port "$PREFECT_PORT"
keep_running scheduler dask spec --spec '{
    "cls": "annotate_dask.cluster.guarded.GuardedScheduler",
    "opts": {"protocol": "tls", "host": "'$host'", "port": '"$SCHEDULER_PORT"',
             "dashboard_address": "'"$host:$DASHBOARD_PORT"'"}}'
keep_running workers dask worker "tls://$host:$SCHEDULER_PORT" --host $host --no-dashboard \
    --dashboard-address $host:0 --preload annotate_dask.cluster.guarded \
    --nworkers "$workers" --nthreads 1

await prefect python -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' "$PREFECT_API_URL/health"
await s3 python -c '
import s3fs
fs = s3fs.S3FileSystem()
fs.makedirs("annotate", exist_ok=True)
fs.pipe("annotate/.ready", b"yes")'

cat <<END
Ready. In another terminal:
  source $state/env
  annotate run SOURCE --store s3://annotate/store --scheduler tls://$host:$SCHEDULER_PORT
Prefect is at http://$host:$PREFECT_PORT, and its password is PREFECT_API_AUTH_STRING in that file.
END
wait
