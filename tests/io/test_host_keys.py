"""SFTP sends a password only to a server whose key is in `known_hosts`."""

import paramiko
import pytest

import servers
from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.sources.listing import read_source
from file_servers import PASSWORD


def n_photos(sftp):
    return len(read_source(sftp.url("photos", PASSWORD)).entries)


def test_a_server_with_another_key_gets_no_password(sftp, home):
    name, kind, _ = sftp.known_hosts_line.split()
    other = paramiko.ECDSAKey.generate().get_base64()
    (home / ".ssh/known_hosts").write_text(f"{name} {kind} {other}\n")
    with pytest.raises(InputError, match=r"differs from .*known_hosts.*ssh-keygen -R"):
        n_photos(sftp)
    assert sftp.passwords_received == []


@pytest.mark.parametrize("known_hosts", ["", "{0}@revoked {0}"], ids=["unknown", "revoked"])
def test_an_unknown_server_gets_no_password(sftp, home, known_hosts):
    (home / ".ssh/known_hosts").write_text(known_hosts.format(sftp.known_hosts_line))
    with pytest.raises(InputError, match=rf"SHA256:.*`ssh -p {sftp.port} me@127.0.0.1`"):
        n_photos(sftp)
    assert sftp.passwords_received == []


def test_a_hashed_name_is_found_among_lines_that_paramiko_cannot_read(sftp, home):
    name, kind, key = sftp.known_hosts_line.split()
    lines = [
        f"@cert-authority *.example.org {kind} {key}",
        f"|1|damaged {kind} {key}",
        f"{name} ssh-rsa cut",
        f"{paramiko.HostKeys.hash_host(name)} {kind} {key} a comment",
    ]
    (home / ".ssh/known_hosts").write_text("\n".join(lines))
    assert n_photos(sftp) == 3


def test_a_connection_that_the_server_has_ended_is_made_again(sftp):
    url = sftp.url("photos/a.jpg", PASSWORD)
    before, transport = files.read_bytes(url), files.filesystem(url).client.get_transport()
    sftp.hang_up()
    servers.eventually(lambda: not transport.is_active())
    assert files.read_bytes(url) == before
