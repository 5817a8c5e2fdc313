"""FTP, SFTP and web servers on loopback, in threads, whose faults a test can switch on."""

import base64
import errno
import os
import socket
import threading
import warnings
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import paramiko

# On Python 3.11, pyftpdlib imports asyncore, which is deprecated.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.filesystems import AbstractedFS
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

PASSWORD = "s3cr3t-pa55"


@dataclass
class Served:
    """A folder on a server, for the user `me`. The later fields say how the server behaves."""

    protocol: str
    folder: Path
    port: int = 0
    password: str = PASSWORD
    passwords_received: list = field(default_factory=list)
    #: The disk is full once a file has this many bytes.
    most_bytes: int | None = None
    renames_onto_files: bool = True
    sets_modes: bool = True
    unreadable: str | None = None
    #: Whether it hangs up on each new connection.
    is_down: bool = False
    #: The FTP commands that it has received.
    commands: list = field(default_factory=list)

    def url(self, path="", password=None):
        user = f"me:{password}" if password else "me"
        return f"{self.protocol}://{user}@127.0.0.1:{self.port}/{path}".rstrip("/")

    def accepts(self, password):
        self.passwords_received.append(password)
        return password == self.password

    def open(self, path, mode):
        if "r" in mode and os.path.basename(path) == self.unreadable:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return _LimitedFile(open(path, mode, buffering=0), self)

    def rename(self, source, target):
        if os.path.exists(target) and not self.renames_onto_files:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        os.replace(source, target)

    def chmod(self, path, mode):
        if not self.sets_modes:
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
        os.chmod(path, mode)


class _LimitedFile:
    def __init__(self, file, served):
        self._file, self._served = file, served

    def __getattr__(self, name):
        return getattr(self._file, name)

    def write(self, data):
        most = self._served.most_bytes
        if most is not None and self._file.tell() + len(data) > most:
            self._file.write(data[: max(0, most - self._file.tell())])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return self._file.write(data)


@contextmanager
def _in_a_thread(serve, stop):
    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop()
        thread.join()


@contextmanager
def ftp_server(folder):
    """Also has `hang_up`, which ends the open connections."""
    served, stopped, connections = Served("ftp", folder), threading.Event(), []

    class Files(AbstractedFS):
        open, rename, chmod = served.open, served.rename, served.chmod

    class Users(DummyAuthorizer):
        def validate_authentication(self, user, password, handler):
            is_right = served.accepts(password)
            super().validate_authentication(user, PASSWORD if is_right else "", handler)

    class Handler(FTPHandler):
        abstracted_fs, authorizer, auth_failed_timeout = Files, Users(), 0.001

        def on_connect(self):
            connections.append(self.socket)
            if served.is_down:
                hang_up()

        def pre_process_command(self, line, command, argument):
            served.commands.append(command)
            super().pre_process_command(line, command, argument)

    def hang_up():
        while connections:
            with suppress(OSError):
                connections.pop().shutdown(socket.SHUT_RDWR)

    Handler.authorizer.add_user("me", PASSWORD, str(folder), perm="elradfmwMT")
    server = FTPServer(("127.0.0.1", 0), Handler, IOLoop())
    served.port, served.hang_up = server.address[1], hang_up

    def serve():
        while not stopped.is_set():
            server.ioloop.loop(timeout=0.01, blocking=False)
        server.close_all()

    with _in_a_thread(serve, stopped.set):
        yield served


@contextmanager
def sftp_server(folder):
    """Also has `known_hosts_line`, and `hang_up` and `fall_silent` for the open connections."""
    served, key, connections = Served("sftp", folder), paramiko.ECDSAKey.generate(), []
    stopped = threading.Event()

    class Users(paramiko.ServerInterface):
        def check_auth_password(self, user, password):
            return paramiko.AUTH_SUCCESSFUL if served.accepts(password) else paramiko.AUTH_FAILED

        def check_channel_request(self, kind, channel):
            return paramiko.OPEN_SUCCEEDED

    def serve():
        while not stopped.is_set():
            with suppress(TimeoutError):
                connection = listener.accept()[0]
                if served.is_down:
                    connection.close()
                    continue
                connections.append(transport := paramiko.Transport(connection))
                transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                transport.add_server_key(key)
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, _SftpFiles, served)
                transport.start_server(threading.Event(), Users())

    def hang_up():
        while connections:
            connections.pop().close()

    def fall_silent():
        for transport in connections:
            transport.packetizer.write_all = lambda data: None

    served.fall_silent = fall_silent
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(0.05)
        served.port, served.hang_up = listener.getsockname()[1], hang_up
        served.known_hosts_line = f"[127.0.0.1]:{served.port} {key.get_name()} {key.get_base64()}\n"
        stack.callback(hang_up)
        stack.enter_context(_in_a_thread(serve, stopped.set))
        yield served


def _answering(method):
    """SFTP answers with a status where Python raises an error or returns nothing."""

    def call(self, path, *arguments):
        try:
            result = method(self, f"{self.served.folder}{path}", *arguments)
        except OSError as error:
            return paramiko.SFTPServer.convert_errno(error.errno)
        return paramiko.SFTP_OK if result is None else result

    return call


class _SftpFiles(paramiko.SFTPServerInterface):
    def __init__(self, server, served):
        self.served = served

    def canonicalize(self, path):
        return os.path.realpath(f"{self.served.folder}{path}").removeprefix(str(self.served.folder))

    @_answering
    def list_folder(self, path):
        files = Path(path).iterdir()
        return [paramiko.SFTPAttributes.from_stat(one.lstat(), one.name) for one in files]

    @_answering
    def stat(self, path):
        return paramiko.SFTPAttributes.from_stat(os.stat(path))

    @_answering
    def lstat(self, path):
        return paramiko.SFTPAttributes.from_stat(os.lstat(path))

    @_answering
    def open(self, path, flags, attributes):
        mode = "wb" if flags & os.O_TRUNC else "r+b" if flags & os.O_RDWR else "rb"
        # The tests may run as root, whom the system would not refuse.
        if mode != "rb" and os.path.exists(path) and not os.stat(path).st_mode & 0o200:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        handle = paramiko.SFTPHandle(flags)
        handle.readfile = handle.writefile = self.served.open(path, mode)
        return handle

    @_answering
    def remove(self, path):
        os.remove(path)

    @_answering
    def posix_rename(self, path, target):
        self.served.rename(path, f"{self.served.folder}{target}")

    rename = posix_rename

    @_answering
    def chattr(self, path, attributes):
        if attributes.st_uid is not None:
            os.chown(path, attributes.st_uid, attributes.st_gid)
        if attributes.st_mode is not None:
            self.served.chmod(path, attributes.st_mode)


@contextmanager
def http_server(handler):
    """Yields the port at which `handler` answers."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    with server, _in_a_thread(partial(server.serve_forever, 0.02), server.shutdown):
        yield server.server_address[1]


@contextmanager
def web_server(folder):
    served = Served("http", folder)

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
            if served.accepts(login.decode().partition(":")[2]):
                return super().send_head()
            return self.send_error(401)

        def log_message(self, *arguments):
            pass

    with http_server(partial(Handler, directory=folder)) as served.port:
        yield served
