"""A run's images at another size, each resized once, when it is first asked for."""

import dataclasses
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from components.core.sizes import Size, shape_of, times
from components.data.store import DOMAINS, Dataset, Subset


class Resized(Dataset):
    """For a network whose input is `size`. Its other facts stay those of `data`."""

    def __init__(self, data: Dataset, size: Size, scratch: Path) -> None:
        super().__init__(data.folder)
        scratch.mkdir(parents=True, exist_ok=True)
        own = times(size, 1 / data.view)
        self._images = {domain: _Images(data.everything(domain).images, own, scratch) for domain in DOMAINS}

    def everything(self, domain: str) -> Subset:
        images: Any = self._images[domain]
        return dataclasses.replace(super().everything(domain), images=images)


class _Images:
    """Kept in a sparse file without a name, so rows that are never read take no room."""

    def __init__(self, stored: np.ndarray, size: Size, scratch: Path) -> None:
        self._stored, self.shape = stored, (len(stored), *shape_of(size), 3)
        self._done, self._lock = np.zeros(len(stored), bool), threading.Lock()
        with tempfile.TemporaryFile(dir=scratch) as file:
            self._kept = np.memmap(file, np.uint8, "w+", shape=self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        with self._lock:
            for row in np.unique(np.extract(~self._done[rows], rows)):
                image = Image.fromarray(self._stored[row])
                self._kept[row] = np.asarray(image.resize(self.shape[2:0:-1], Image.Resampling.BILINEAR))
                self._done[row] = True
        return self._kept[rows]
