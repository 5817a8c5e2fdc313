"""The files for containers name this version's image, and start no server that is open to all."""

import os
import re
import subprocess
import tomllib
from pathlib import Path

import dask
import pytest
import yaml
from distributed import Security

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


@pytest.mark.parametrize("name", ["Dockerfile", "compose.yaml", "kubernetes.yaml"])
def test_the_image_is_that_of_this_version(name):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert set(re.findall(r"annotate-dask:(\d[\d.]*)", (DEPLOY / name).read_text())) == {version}


@pytest.mark.parametrize("path", sorted(DEPLOY.glob("*.yaml")), ids=lambda path: path.name)
def test_each_file_is_yaml_and_names_no_scheduler_without_tls(path):
    assert list(yaml.safe_load_all(path.read_text()))
    assert "tcp://" not in path.read_text()


def test_dask_in_the_image_asks_everyone_for_the_certificate():
    ours = yaml.safe_load((DEPLOY / "tls.yaml").read_text())
    with dask.config.set(dask.config.merge(dask.config.config, ours)):
        security = Security()
    assert security.require_encryption
    for role in ("client", "scheduler", "worker"):
        assert security.get_tls_config_for_role(role)["key"] == "/home/annotate/keys/key.pem"


@pytest.mark.parametrize(
    ("command", "variable", "complaint"),
    [
        ("prefect server start", "PREFECT_SERVER_API_AUTH_STRING", "a password"),
        ("dask scheduler", "DASK_DISTRIBUTED__COMM__TLS__CA_FILE", "a certificate"),
    ],
)
def test_the_entry_point_starts_a_server_only_with_its_secret(command, variable, complaint):
    def enter(value):
        arguments = ["sh", DEPLOY / "entrypoint.sh", "echo", *command.split()]
        environment = {"PATH": os.environ["PATH"], variable: value}
        return subprocess.run(arguments, env=environment, capture_output=True, text=True)

    assert enter("").stdout == ""
    assert complaint in enter("").stderr
    assert enter(__file__).stdout == f"{command}\n"
