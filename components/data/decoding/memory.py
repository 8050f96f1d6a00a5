"""The memory that all decoding threads share."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from components.core.text import size
from components.data.decoding.errors import UnreadableImage
from export.standalone import MAX_PIXELS

MAX_BYTES = 2_000_000_000  # the same on every machine, so that the same files are skipped
TOO_LARGE = f"more than the limit of {MAX_PIXELS:,} pixels"

# Given an image's pixels and the bytes that decoding it takes, waits until they are free.
Claim = Callable[[int, int], None]


class _Allowance:
    def __init__(self) -> None:
        self._taken, self._changed = 0, threading.Condition()

    @contextlib.contextmanager
    def share(self, lenient: bool = False) -> Iterator[Claim]:
        """For one claim, which ends with the block. With `lenient`, one that is too large runs alone."""
        held = 0

        def claim(pixels: int, wanted: int) -> None:
            nonlocal held
            if pixels > MAX_PIXELS:
                raise UnreadableImage(TOO_LARGE)
            if wanted > MAX_BYTES and not lenient:
                raise UnreadableImage(f"decoding takes {size(wanted)}, and the limit is {size(MAX_BYTES)}")
            with self._changed:
                self._changed.wait_for(lambda: not self._taken or self._taken + wanted <= MAX_BYTES)
                self._taken, held = self._taken + wanted, wanted

        try:
            yield claim
        finally:
            with self._changed:
                self._taken -= held
                self._changed.notify_all()


share = _Allowance().share
