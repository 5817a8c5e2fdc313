# A nightly run on one machine. Only loopback reaches the published ports. Any user of the machine
# can reach the containers' own addresses, so each server asks for a password or a certificate.
# SECRET is also the password of Prefect's page. The dashboard is at localhost:8787/status?token=TOKEN.
#   PHOTOS=~/Pictures SECRET=... TOKEN=... docker compose -f deploy/compose.yaml up --build
name: annotate-dask

x-annotate: &annotate
  image: annotate-dask:0.3.0
  pull_policy: never
  restart: unless-stopped
  environment:
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: ${SECRET}
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_ACCESS_KEY_ID: annotate
    AWS_SECRET_ACCESS_KEY: ${SECRET:?set SECRET to some random letters and digits}
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
    ANNOTATE_STORE: s3://annotate/store
    ANNOTATE_DASHBOARD_TOKEN: ${TOKEN:?set TOKEN to other random letters and digits}
    DASK_DISTRIBUTED__DASHBOARD__LINK: http://localhost:8787/status?token=${TOKEN}
  volumes:
    - keys:/home/annotate/keys
    - ${PHOTOS:?set PHOTOS to the folder of your photos}:/photos:ro

services:
  certificate:
    <<: *annotate
    restart: on-failure
    command:
      - sh
      - -c
      - >-
        test -e keys/certificate.pem || openssl req -x509 -newkey rsa:2048 -nodes -days 3650
        -subj /CN=annotate -addext subjectAltName=IP:127.0.0.1
        -keyout keys/key.pem -out keys/certificate.pem

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: { POSTGRES_USER: prefect, POSTGRES_PASSWORD: "${SECRET}" }
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: { test: [CMD, pg_isready, -h, localhost, -U, prefect], interval: 5s, retries: 30 }

  prefect:
    <<: *annotate
    # The others use the image that this one builds.
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_API_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${SECRET}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: ${SECRET}
      PREFECT_UI_API_URL: /api
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://localhost:4200
      PREFECT_UI_STATIC_DIRECTORY: /home/annotate/ui
    volumes: []
    ports: ["127.0.0.1:4200:4200"]
    depends_on: { postgres: { condition: service_healthy } }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:4200/api/health')"]
      interval: 5s
      retries: 60

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Its other parts ask for no password, so only the S3 gateway can be reached from outside.
    command: >-
      server -s3 -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
      -master.telemetry=false -volume.max=0
    environment:
      AWS_ACCESS_KEY_ID: annotate
      AWS_SECRET_ACCESS_KEY: ${SECRET}
      WEED_GRPC_CA: &certificate /home/annotate/keys/certificate.pem
      WEED_GRPC_CLIENT_CERT: *certificate
      WEED_GRPC_CLIENT_KEY: &key /home/annotate/keys/key.pem
      WEED_GRPC_FILER_CERT: *certificate
      WEED_GRPC_FILER_KEY: *key
      WEED_GRPC_MASTER_CERT: *certificate
      WEED_GRPC_MASTER_KEY: *key
      WEED_GRPC_S3_CERT: *certificate
      WEED_GRPC_S3_KEY: *key
      WEED_GRPC_VOLUME_CERT: *certificate
      WEED_GRPC_VOLUME_KEY: *key
    volumes: [s3:/data, "keys:/home/annotate/keys:ro"]
    depends_on: { certificate: { condition: service_completed_successfully } }

  bucket:
    <<: *annotate
    restart: on-failure
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('annotate', exist_ok=True)"]
    depends_on: [s3]

  scheduler:
    <<: *annotate
    command:
      - dask
      - spec
      - --spec
      - >-
        {"cls": "annotate_dask.cluster.guarded.GuardedScheduler",
        "opts": {"protocol": "tls", "port": 8786, "dashboard_address": ":8787"}}
    ports: ["127.0.0.1:8787:8787"]
    depends_on: { certificate: { condition: service_completed_successfully } }

  worker:
    <<: *annotate
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --memory-limit 3GiB --no-dashboard
      --preload annotate_dask.cluster.guarded
    deploy: { replicas: "${WORKERS:-2}" }
    depends_on: [scheduler]

  schedule:
    <<: *annotate
    command: [annotate, schedule, /photos, --cron, "${CRON:-0 2 * * *}", --scheduler, "tls://scheduler:8786"]
    depends_on:
      prefect: { condition: service_healthy }
      bucket: { condition: service_completed_successfully }
      worker: { condition: service_started }

volumes:
  keys:
  postgres:
  s3:
