import fsspec
import pytest


@pytest.fixture
def s3(deployment, monkeypatch):
    """The deployment's S3 server, which this process then uses too."""
    for name, value in deployment.variables.items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    return fsspec.filesystem("s3", use_listings_cache=False)
