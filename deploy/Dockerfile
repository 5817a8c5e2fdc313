# One image for the driver, the scheduler and the workers, which must all have the same code.
#   docker build -f deploy/Dockerfile -t annotate-dask .
FROM python:3.11-slim

COPY annotate_dask/cluster/dask.yaml /etc/dask/
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[raw]" \
    && rm -r /source \
    && useradd --create-home --uid 1000 annotate

USER 1000
WORKDIR /home/annotate
# compose.yaml mounts a volume here, which takes this folder's owner and mode.
RUN mkdir -m 700 keys
ENV NUMBA_CACHE_DIR=/home/annotate/.cache/numba \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DO_NOT_TRACK=1
CMD ["annotate", "--help"]
