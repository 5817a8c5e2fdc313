"""A schedule on its own Prefect server goes on after all its processes were killed."""

import re
from contextlib import contextmanager, suppress
from functools import partial

import psutil

import harness
import other_user
import servers
from annotate_storage import Store
from annotate_storage.lock import writing

LINK = re.compile(r"Prefect: (http://[\d.:]+)/deployments/.*token=(\w+)\n")


@contextmanager
def scheduled(source, store, environment):
    """Gives a function that lists the flow runs in some states. It ends as in a power cut."""
    arguments = "annotate", "schedule", source, "--store", store, "--cron", "* * * * * */5"
    variables = environment | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    log = store.with_name("log")
    with log.open("w") as file, servers.running(*arguments, env=variables, stderr=file) as schedule:
        try:
            page, token = servers.eventually(lambda: LINK.search(log.read_text())).groups()
            ask = partial(servers.ask_prefect, f"{page}/api", token, "flow_runs/filter")
            yield lambda *states: ask(flow_runs={"state": {"type": {"any_": states}}})
        finally:
            for process in other_user.family_of(schedule.pid):
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def test_a_schedule_survives_a_kill_and_yields_to_another_writer(scenes, environment, tmp_path):
    source, store = scenes / "few.csv", tmp_path / "store"
    harness.run(source, store)
    environment = environment | {"PREFECT_HOME": str(tmp_path / "prefect")}
    with scheduled(source, store, environment) as runs:
        servers.eventually(lambda: runs("PENDING", "RUNNING"))

    with scheduled(source, store, environment) as runs:
        with writing(Store.open(store), "train"):
            cancelled = servers.eventually(lambda: runs("CANCELLED"))
        assert "another writer, `annotate train`" in cancelled[0]["state"]["message"]
        servers.eventually(lambda: runs("COMPLETED"))
        assert runs("FAILED") == []
