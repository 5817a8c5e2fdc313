"""Choosing the fsspec file system for a URL, and logging in to it."""

from pkgutil import resolve_name

import fsspec

from annotate_storage import passwords

#: The class for each protocol of file servers. It is imported on first use, because some classes
#: need an optional dependency.
_FILE_SERVERS = {
    "ftp": "annotate_storage.servers.ftp:FtpServer",
    "sftp": "annotate_storage.servers.sftp:SftpServer",
    "ssh": "annotate_storage.servers.sftp:SftpServer",
    "smb": "annotate_storage.servers.smb:SmbServer",
}


def filesystem_of(url: str) -> fsspec.AbstractFileSystem:
    """Return the file system for `url`, logged in with the password that is known for it, if any.

    The file system does not cache listings, because other processes change the files.
    """
    url = passwords.take_password(url)
    protocol, login = url.partition("://")[0], passwords.login_of(url)
    kind = fsspec.get_filesystem_class(protocol)  # Its error names a package that is missing.
    if protocol in _FILE_SERVERS:
        return resolve_name(_FILE_SERVERS[protocol]).log_in(login)
    if protocol in ("s3", "s3a"):
        kind = resolve_name("annotate_storage.servers.s3:S3Server")
    if protocol in ("http", "https") and "@" in login:
        kind = resolve_name("annotate_storage.servers.http:WebServer")
    elif password := passwords.password_for(login):
        url = passwords.with_password(login, password) + url.removeprefix(login)
    return kind(**kind._get_kwargs_from_urls(url), use_listings_cache=False)


def is_on_a_server(url: str) -> bool:
    """Tell whether a URL is on an FTP, SFTP or SMB server."""
    protocol, separator, _ = url.partition("://")
    return bool(separator) and protocol in _FILE_SERVERS
