"""One domain of the ingest that an update continues."""

import collections
from collections.abc import Sequence

import numpy as np

from components.data.store import Dataset
from components.ingest.decoding import Image, short_digest

FACTS = "files.npz"  # of every file that was decoded, by domain; without it, an update decodes them all again


class Earlier:
    """Its images are known by their stored pixels, so they may have been moved or renamed."""

    def __init__(self, data: Dataset, domain: str, sizes: Sequence[int]) -> None:
        self.folder = data.folder / domain
        self.splits = np.load(self.folder / "splits.npy")
        self._images = [data.at(size).everything(domain).images for size in sizes]
        self._rows = collections.defaultdict(list)
        for row in range(len(self.splits)):
            self._rows[short_digest(self._pixels(row))].append(row)
        self._files: dict[bytes, int] = {}
        if (data.folder / FACTS).exists():
            with np.load(data.folder / FACTS) as facts:
                self._facts = facts[domain]
            self._files = {file: index for index, file in enumerate(self._facts["file"].tolist())}

    def image(self, file: bytes) -> Image | None:
        """What decoding the file with this digest gave."""
        if file not in self._files:
            return None
        facts = self._facts[self._files[file]]
        rows = self._rows.get(bytes(facts["stored"]))
        return Image(self._pixels(rows[0]), facts["side"], facts.item()[:-3], []) if rows else None

    def origins(self, stored: np.ndarray) -> np.ndarray:
        """The row that each image had, or -1. Those that are stored alike come in the same order."""
        left = {digest: iter(rows) for digest, rows in self._rows.items()}
        return np.array([next(left[each], -1) if each in left else -1 for each in stored.tolist()], np.int64)

    def _pixels(self, row: int) -> bytes:
        return b"".join(images[row].tobytes() for images in self._images)
