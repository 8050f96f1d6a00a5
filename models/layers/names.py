"""Names for a network's layers, such as `cell_1.edge_3.norm_0`, which tie weights to their places."""

import collections
import contextlib
from collections.abc import Iterator


class Names:
    """A layer is counted among those of its kind in its scope, so other parts can come and go."""

    def __init__(self) -> None:
        self._scopes: list[str] = []
        self._counts: collections.Counter[str] = collections.Counter()

    @contextlib.contextmanager
    def scope(self, name: str) -> Iterator[None]:
        self._scopes.append(name)
        try:
            yield
        finally:
            self._scopes.pop()

    def _name(self, kind: str) -> str:
        name = ".".join([*self._scopes, kind])
        self._counts[name] += 1
        return f"{name}_{self._counts[name] - 1}"
