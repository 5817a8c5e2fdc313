import dask
import fsspec
import pytest

import servers


@pytest.fixture(scope="package")
def deployment(tmp_path_factory):
    with (
        servers.deployed(tmp_path_factory.mktemp("deployment")) as deployment,
        dask.config.set(deployment.dask_settings),
    ):
        yield deployment


@pytest.fixture
def s3(deployment, monkeypatch):
    """The deployment's S3 server, which this process then uses too."""
    for name, value in deployment.variables.items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    return fsspec.filesystem("s3", use_listings_cache=False)
