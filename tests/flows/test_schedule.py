"""A schedule and a cluster that share nothing but an S3 server."""

import json
import sys

import pytest

import harness
import servers
from annotate_dask.cluster import checks
from annotate_dask.cluster.connection import connect
from annotate_dask.errors import InputError
from annotate_storage import Store
from annotate_storage.runs import latest_runs

SETTINGS = harness.as_options(harness.SMALL)


def register_with_a_stuck_slot(deployment, name):
    """Version 0.2.0 gave its deployments a limit, whose only slot a killed run kept."""
    flow = deployment.ask("flows/", name="annotate-run")
    limit = {"concurrency_limit": 1, "concurrency_options": {"collision_strategy": "CANCEL_NEW"}}
    registered = deployment.ask("deployments/", name=name, flow_id=flow["id"], **limit)
    names = [registered["global_concurrency_limit"]["name"]]
    deployment.ask("v2/concurrency_limits/increment", names=names, slots=1)


def test_a_schedule_fires_twice_and_takes_in_what_was_added(deployment, s3, scenes, tmp_path):
    def upload(rows):
        for row in rows:
            name = f"annotate/photos/{row['image']}"
            s3.put_file(scenes / row["image"], name)
            s3.pipe_file(f"{name}.txt", row["keywords"].encode())

    def published():
        return (
            list(latest_runs(Store(location)))[::-1] if Store(location).manifest().last_run else []
        )

    rows, location = harness.read_rows(scenes / "few.csv"), "s3://annotate/nightly"
    upload(rows[:12])
    register_with_a_stuck_slot(deployment, "nightly")
    with (
        servers.running(
            *(sys.executable, "-m", "annotate_app", "schedule", "s3://annotate/photos"),
            *("--store", location, "--cron", "* * * * * */20", "--scheduler", deployment.scheduler),
            *("--features=classic", "--model=tagprop", "--set=keywords_from=txt", *SETTINGS),
            "--name=nightly",
            env=deployment.environment | {"PREFECT_RUNNER_POLL_FREQUENCY": "2"},
            stderr=(log := (tmp_path / "log").open("w")),
        ),
        log,
    ):
        servers.eventually(published)
        upload(rows[12:])
        servers.eventually(lambda: published()[-1].images == 20)
        servers.eventually(lambda: Store(location).manifest().last_run == published()[-1].id)
    said = (tmp_path / "log").read_text()
    assert "12 photos, 12 with keywords, 12 newly analysed." in said
    assert "| distributed." not in said
    # Stopping the schedule may have interrupted a run, but none may have failed.
    assert {run.error for run in published()} <= {None, "it was interrupted"}
    runs = [run for run in published() if not run.error]
    assert (runs[0].labelled, runs[-1].labelled, sum(run.described for run in runs)) == (12, 20, 20)

    (served,) = deployment.listed("deployments")
    assert served["global_concurrency_limit"] is None
    assert served["parameters"]["scheduler"] == deployment.scheduler
    assert "settings" in served["parameter_openapi_schema"]["properties"]
    fired = deployment.listed("flow_runs", flow_runs={"deployment_id": {"any_": [served["id"]]}})
    assert not [run for run in fired if run["state_type"] == "FAILED"]
    search = "annotate", "search", "sea", "--store", location, "--json"
    hits = json.loads(servers.command(deployment.environment, *search).stdout)
    assert "sea" in next(row for row in rows if row["image"] == hits[0]["image"])["keywords"]


def test_a_scheduler_of_another_version_is_reported(deployment, monkeypatch):
    monkeypatch.setattr(checks, "version", lambda name: "99")
    with pytest.raises(InputError, match="runs annotate-dask 99"), connect(2, deployment.scheduler):
        pass
