# One image for the driver, the scheduler and the workers, which must all have the same code.
#   docker build -f deploy/Dockerfile -t annotate-dask:0.3.0 .
FROM python:3.11-slim

COPY annotate_dask/cluster/dask.yaml deploy/tls.yaml /etc/dask/
COPY deploy/entrypoint.sh /usr/local/bin/
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[raw,sftp]" \
    && rm -r /source \
    && useradd --create-home --uid 1000 annotate

USER 1000
WORKDIR /home/annotate
# Dask's certificate is mounted here. A volume takes this folder's owner and mode.
RUN mkdir -m 700 keys
ENV NUMBA_CACHE_DIR=/home/annotate/.cache/numba \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DO_NOT_TRACK=1
ENTRYPOINT ["sh", "/usr/local/bin/entrypoint.sh"]
CMD ["annotate", "--help"]
