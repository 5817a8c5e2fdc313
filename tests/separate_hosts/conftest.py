"""Hosts on one machine: each has its own network namespace, host name and files."""

import os
import secrets
import shutil
import signal
import subprocess
from contextlib import suppress
from itertools import count

import pytest

import servers

#: The tests' own process is on the hosts' network too, at the first address.
SUBNET = "10.77.0"
# `$0` is the folder with all hosts' files. Within a host, that host's own folder takes its place.
ENTER = 'mount --bind "$0/$1" "$0" && hostname "$1" && shift && cd "$0" && exec "$@"'


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


class Host:
    """From outside, its files are in `folder`. It sees them at `network.home`, and no others'."""

    def __init__(self, network, name):
        self.name, self.address = name, f"{SUBNET}.{next(network.numbers)}"
        self.folder, self.home = network.home / name, network.home
        self.environment, self.process = dict(network.environment), None
        (self.folder / "tmp").mkdir(parents=True)
        shutil.copytree(network.keys, self.folder / "keys")
        ip("netns", "add", name)
        ip("link", "add", name, "type", "veth", "peer", "eth0", "netns", name)
        ip("link", "set", name, "master", "switch", "up")
        ip("-n", name, "address", "add", f"{self.address}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            ip("-n", name, "link", "set", link, "up")

    def start(self, *command, log="log"):
        """Start a program, whose output is then in `said`."""
        self._log = self.folder / log
        inside = "ip", "netns", "exec", self.name, "unshare", "--mount", "--uts", "sh", "-c", ENTER
        with self._log.open("w") as file:
            self.process = subprocess.Popen(
                [*inside, self.home, self.name, *map(str, command)],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        return self.process

    @property
    def said(self):
        return self._log.read_text()

    def signal(self, number):
        os.killpg(self.process.pid, number)

    def power_off(self):
        if self.process:
            with suppress(ProcessLookupError):
                self.signal(signal.SIGKILL)
            self.process.wait()

    def plug(self, *, is_in):
        """Plug the host's cable into the switch, or pull it out."""
        ip("link", "set", self.name, "up" if is_in else "down")


class Network:
    """A switch with its hosts, and the certificate and passwords that they share."""

    def __init__(self, folder):
        self.home, self.keys, self.numbers, self.hosts = (
            folder / "hosts",
            folder / "keys",
            count(2),
            [],
        )
        self.keys.mkdir()
        addresses = ",".join(f"IP:{SUBNET}.{n}" for n in range(2, 20))
        new = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=annotate -keyout key.pem"
        command = f"{new} -out certificate.pem -addext subjectAltName={addresses}".split()
        subprocess.run(command, cwd=self.keys, check=True, capture_output=True)
        self.certificate, self.key = self.home / "keys/certificate.pem", self.home / "keys/key.pem"
        tls = {"CA_FILE": self.certificate}
        for role in ("CLIENT", "SCHEDULER", "WORKER"):
            tls |= {f"{role}__CERT": self.certificate, f"{role}__KEY": self.key}
        self.environment = servers.own_environment(self.home / "prefect") | {
            **{f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(path) for name, path in tls.items()},
            "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
            "AWS_ACCESS_KEY_ID": "annotate",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(),
            "AWS_CA_BUNDLE": str(self.certificate),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "HOME": str(self.home),
            "XDG_CONFIG_HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
        }
        os.makedirs("/run/netns", exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "names", "/run/netns"], check=True)
        ip("link", "add", "switch", "type", "bridge")
        ip("address", "add", f"{SUBNET}.1/24", "dev", "switch")
        ip("link", "set", "switch", "up")

    def add(self, name):
        self.hosts.append(host := Host(self, name))
        return host


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    if not os.environ.get("ANNOTATE_OWN_NETWORK"):
        pytest.skip("run scripts/separate-hosts, which gives these tests a network of their own")
    yield (network := Network(tmp_path_factory.mktemp("network")))
    for host in network.hosts:
        host.power_off()
