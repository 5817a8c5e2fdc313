import pytest

import file_servers


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A home folder of the test's own, without passwords, keys or known hosts."""
    (folder := tmp_path_factory.mktemp("home")).joinpath(".ssh").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    for name in ("XDG_CONFIG_HOME", "SSH_AUTH_SOCK"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def ftp(served_folder):
    with file_servers.ftp_server(served_folder) as served:
        yield served


@pytest.fixture
def sftp(served_folder, home):
    with file_servers.sftp_server(served_folder) as served:
        (home / ".ssh/known_hosts").write_text(served.known_hosts_line)
        yield served


@pytest.fixture
def http(served_folder):
    with file_servers.web_server(served_folder) as served:
        yield served


@pytest.fixture(params=["ftp", "sftp"])
def server(request):
    return request.getfixturevalue(request.param)
