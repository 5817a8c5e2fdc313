"""Files on an SMB share, of Windows or Samba."""

from __future__ import annotations

import errno
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import smbclient
from fsspec.implementations.smb import SMBFileSystem
from smbprotocol import exceptions
from smbprotocol.file_info import FileRenameInformation, InfoType
from smbprotocol.header import NtStatus
from smbprotocol.open import FilePipePrinterAccessMask as Right
from smbprotocol.open import SMB2QueryInfoRequest, SMB2QueryInfoResponse, SMB2SetInfoRequest
from smbprotocol.security_descriptor import AccessAllowedAce, AclPacket, SMB2CreateSDBuffer

from annotate_storage.servers.base import FileServer, too_open

#: The protocol's flags for two parts of a file's security descriptor.
_OWNER, _ACCESS_LIST = 0x1, 0x4
_MOST_DESCRIPTOR_BYTES = 65535
_EDITING = Right.GENERIC_READ | Right.GENERIC_WRITE | Right.DELETE


class SmbServer(FileServer, SMBFileSystem):
    """fsspec's SMB file system, changed to verify the password and to keep files' access lists."""

    login_errors = (exceptions.SMBAuthenticationError, exceptions.LogonFailure)
    other_errors = (exceptions.SMBException,)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.password:
            # smbclient reuses a user's open session, and so would accept any password.
            apart: dict[str, Any] = {}
            try:
                login = self.host, self.username, self.password, self._port, self.encrypt
                smbclient.register_session(*login, connection_cache=apart)
            finally:
                smbclient.reset_connection_cache(fail_on_error=False, connection_cache=apart)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        with super()._plain_errors():
            try:
                yield
            except exceptions.SMBOSError as error:
                # smbclient has no error number for this.
                if error.ntstatus == NtStatus.STATUS_ACCESS_DENIED:
                    raise PermissionError(errno.EACCES, "Permission denied") from None
                raise

    def _reconnect_if_lost(self) -> None:
        self._connect()  # It reuses a session that is still open.

    def _copy_access(self, model: str, draft: str, is_new: bool) -> None:
        """Copy the access list, which Samba maps to and from a file's Unix permissions."""
        wanted = self._security(model, _ACCESS_LIST)
        if wanted is None or wanted == self._security(draft, _ACCESS_LIST):
            return
        self._set_access_list(draft, wanted)
        try:
            self._require_writable(draft)
        except PermissionError:
            # Originals are often kept read-only, but a sidecar is there to be edited.
            self._set_access_list(draft, _editable(wanted, self._security(draft, _OWNER)))

    def _rename(self, source: str, target: str) -> None:
        """Rename by a raw request: `smbclient.replace` asks to execute, which Samba refuses."""
        with self._handle(source, Right.DELETE) as handle:
            # On a DFS share, the name that the handle has begins with the share's.
            share = handle.tree_connect.share_name.lstrip("\\")
            above, separator, _ = handle.file_name.removeprefix(f"{share}\\").rpartition("\\")
            renaming, request = FileRenameInformation(), SMB2SetInfoRequest()
            renaming["replace_if_exists"] = True
            renaming["file_name"] = above + separator + posixpath.basename(target)
            request["info_type"] = renaming.INFO_TYPE
            request["file_info_class"] = renaming.INFO_CLASS
            request["buffer"] = renaming
            _send(handle, request)

    def _security(self, path: str, part: int) -> bytes | None:
        """Read one part of a file's security descriptor, or None if the share has none."""
        request, response = SMB2QueryInfoRequest(), SMB2QueryInfoResponse()
        request["info_type"] = InfoType.SMB2_0_INFO_SECURITY
        request["additional_information"] = part
        request["output_buffer_length"] = _MOST_DESCRIPTOR_BYTES
        with self._handle(path, Right.READ_CONTROL) as handle:
            try:
                response.unpack(_send(handle, request))
            except (exceptions.NotSupported, exceptions.InvalidDeviceRequest):
                return None
        return bytes(response["buffer"].get_value())

    def _set_access_list(self, path: str, descriptor: bytes) -> None:
        request = SMB2SetInfoRequest()
        request["info_type"] = InfoType.SMB2_0_INFO_SECURITY
        request["additional_information"] = _ACCESS_LIST
        request["buffer"] = descriptor
        try:
            with self._handle(path, Right.WRITE_DAC) as handle:
                _send(handle, request)
        except (exceptions.SMBOSError, exceptions.SMBResponseException):
            raise too_open() from None

    @contextmanager
    def _handle(self, path: str, right: int) -> Iterator[Any]:
        """Open a file's low-level handle, for the requests that smbclient has no function for."""
        name = f"//{self.host}{path}".replace("/", "\\")
        options = {"share_access": "rwd", "desired_access": right, "port": self._port}
        with smbclient.open_file(name, "rb", buffering=0, **options) as file:
            yield file.fd


def _send(handle: Any, request: Any) -> bytes:
    request["file_id"], tree = handle.file_id, handle.tree_connect
    sent = handle.connection.send(request, tree.session.session_id, tree.tree_connect_id)
    return bytes(handle.connection.receive(sent)["data"].get_value())


def _editable(with_access_list: bytes, with_owner: bytes | None) -> bytes:
    """Add to the first security descriptor the right to edit, for the owner in the second."""
    descriptor, owned = SMB2CreateSDBuffer(), SMB2CreateSDBuffer()
    descriptor.unpack(with_access_list)
    owned.unpack(with_owner)
    entry, entries = AccessAllowedAce(), AclPacket()
    entry["mask"], entry["sid"] = _EDITING, owned.get_owner()
    entries["aces"] = [entry, *descriptor.get_dacl()["aces"].get_value()]
    descriptor.set_dacl(entries)
    return bytes(descriptor.pack())
