"""A port for a server, taken before any slow work."""

import contextlib
import socket
from collections.abc import Iterator

from components.core.errors import InputError

LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def listening(host: str, port: int) -> Iterator[tuple[socket.socket, str]]:
    """The socket, and its URL."""
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        if not host:  # which would mean every network
            raise OSError(0, "--host is empty")
        server = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"--port={port} cannot be used on {name!r}: {error.strerror}.") from None
    with server:
        yield server, f"http://{name}:{server.getsockname()[1]}"
