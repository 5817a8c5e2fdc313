"""Files on an SMB share, of Windows or Samba."""

from __future__ import annotations

from typing import Any

import smbclient
from fsspec.implementations.smb import SMBFileSystem
from smbprotocol import exceptions
from smbprotocol.file_info import InfoType
from smbprotocol.open import (
    FilePipePrinterAccessMask,
    SMB2QueryInfoRequest,
    SMB2QueryInfoResponse,
    SMB2SetInfoRequest,
)

from annotate_storage.servers.base import FileServer, too_open

_MOST_ACCESS_LIST_BYTES = 65535
#: The protocol's flag for a file's access list. smbprotocol's name for it varies by version.
_DACL_SECURITY_INFORMATION = 0x4


class SmbServer(FileServer, SMBFileSystem):
    login_errors = (exceptions.SMBAuthenticationError, exceptions.LogonFailure)
    other_errors = (exceptions.SMBException,)

    def _reconnect_if_lost(self) -> None:
        self._connect()  # It reuses a session that is still open.

    def _copy_access(self, model: str, draft: str, is_new: bool) -> None:
        """Copy the access list. Samba keeps a file's mode in step with that."""
        wanted = self._access_list(model)
        if wanted is None or wanted == self._access_list(draft):
            return
        request = SMB2SetInfoRequest()
        request["buffer"] = wanted
        try:
            self._ask_about_access(draft, request, FilePipePrinterAccessMask.WRITE_DAC)
        except (OSError, exceptions.SMBResponseException):
            raise too_open() from None

    def _rename(self, source: str, target: str) -> None:
        smbclient.replace(self._unc(source), self._unc(target), port=self._port)

    def _access_list(self, path: str) -> bytes | None:
        """The file's security descriptor, with its access list alone, if the share has those."""
        request, response = SMB2QueryInfoRequest(), SMB2QueryInfoResponse()
        request["output_buffer_length"] = _MOST_ACCESS_LIST_BYTES
        try:
            response.unpack(
                self._ask_about_access(path, request, FilePipePrinterAccessMask.READ_CONTROL)
            )
        except (exceptions.NotSupported, exceptions.InvalidDeviceRequest):
            return None
        return bytes(response["buffer"].get_value())

    def _ask_about_access(self, path: str, request: Any, right: int) -> bytes:
        """Send a request about a file's access list, for which smbclient has no function."""
        with smbclient.open_file(
            self._unc(path),
            "rb",
            buffering=0,
            share_access="rwd",
            desired_access=right,
            port=self._port,
        ) as file:
            handle, tree = file.fd, file.fd.tree_connect
            request["info_type"] = InfoType.SMB2_0_INFO_SECURITY
            request["additional_information"] = _DACL_SECURITY_INFORMATION
            request["file_id"] = handle.file_id
            sent = handle.connection.send(request, tree.session.session_id, tree.tree_connect_id)
            return bytes(handle.connection.receive(sent)["data"].get_value())

    def _unc(self, path: str) -> str:
        return f"//{self.host}{path}".replace("/", "\\")
