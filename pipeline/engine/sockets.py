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
    # Windows takes SO_REUSEADDR, which the HTTP server sets, as leave to share a port that is in use.
    reuse = getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR)
    with contextlib.ExitStack() as stack:
        try:
            if not host:  # which would mean every network
                raise OSError(0, "--host is empty")
            server = stack.enter_context(socket.socket(family))
            server.setsockopt(socket.SOL_SOCKET, reuse, 1)
            server.bind((host, port))
            server.listen()
        except OSError as error:
            raise InputError(f"--port={port} cannot be used on {name!r}: {error.strerror}.") from None
        yield server, f"http://{name}:{server.getsockname()[1]}"
