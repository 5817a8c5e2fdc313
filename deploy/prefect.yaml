# The nightly run on a Prefect work pool, in place of `annotate schedule`. Edit the parameters, then:
#   prefect work-pool create annotate --type process
#   prefect deploy --all --prefect-file deploy/prefect.yaml
#   prefect worker start --pool annotate      # in the image, with Dask's certificate mounted
# All three need the server's password in PREFECT_API_AUTH_STRING.
name: annotate-dask

# The flow comes from the installed package, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

deployments:
  - name: nightly
    entrypoint: annotate_flows.flows.run
    parameters:
      source: s3://annotate/photos
      store: s3://annotate/store
      scheduler: tls://annotate-scheduler:8786
    schedules:
      - cron: 0 2 * * *
        timezone: UTC
    # Set no limit: a killed run would keep its slot for good. A run that comes due while another
    # works finds the store locked, and is cancelled.
    concurrency_limit: null
    work_pool:
      name: annotate
