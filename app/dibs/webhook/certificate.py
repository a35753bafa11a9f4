"""The certificate in force, kept in step with the files on disk."""

import ssl
from pathlib import Path

import structlog

log = structlog.get_logger()


class CertificateError(Exception):
    pass


class Certificate:
    def __init__(self, directory: Path) -> None:
        """Raises CertificateError."""
        self._directory = directory
        self._files = (directory / "tls.crt", directory / "tls.key")
        self._content: list[bytes] = []
        self._error = ""
        self._refresh()
        self.context = self._current
        """For the listener. Each handshake switches from it to the newest certificate."""
        self.context.sni_callback = self._choose

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        try:
            if self._refresh():
                log.info("reloaded the certificate")
            self._error = ""
        except CertificateError as error:
            if str(error) != self._error:
                log.error("the certificate was refused, and the last good one stays", error=str(error))
            self._error = str(error)
        connection.context = self._current

    def _refresh(self) -> bool:
        """Reads by path and compares content, since a mounted Secret changes by a swap of symlinks."""
        try:
            content = [file.read_bytes() for file in self._files]
            if content == self._content:
                return False
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            # With no password, OpenSSL would ask the terminal for an encrypted key's.
            context.load_cert_chain(*self._files, password="")
        except ssl.SSLError as error:
            cause = f" ({error.reason.lower().replace('_', ' ')})" if error.reason else ""
            raise CertificateError(
                f"{self._directory}: tls.crt and tls.key are not a certificate "
                f"and its unencrypted key, in PEM{cause}"
            ) from None
        except OSError as error:
            raise CertificateError(f"cannot read {error.filename}: {error.strerror}") from None
        self._content, self._current = content, context
        return True
