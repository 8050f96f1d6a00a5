"""Images for the report, as data URIs."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from components.data.store import NO_LABEL, Dataset, ranks

_SAMPLES = 20
_THUMBNAIL_SIDE = 128
_MAP_SIDE = 250


def data_uri(pixels: np.ndarray, side: int = _THUMBNAIL_SIDE) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((side, side))
    image.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def samples(data: Dataset, domain: str) -> list[tuple[str, str]]:
    """Training images as the network sees them, with their labels. The classes take turns."""
    train = data.scoring_subset(domain, "train")
    shown = train[np.lexsort((train.labels, ranks(train.labels)))[:_SAMPLES]]
    names = ["" if label == NO_LABEL else data.classes[label] for label in shown.labels]
    return list(zip(map(data_uri, shown.take(size=data.image_size)), names, strict=True))


def scored_image(data: Dataset, domain: str, row: int) -> str:
    test = data.scoring_subset(domain, "test")
    return data_uri(test.take(test.rows == row, data.image_size)[0])


def confusion_map(confusion: Mapping[str, Mapping[str, int]], names: Sequence[str]) -> str:
    """A confusion matrix too large for a table, darker for a larger share of a row.

    Where the classes outnumber the pixels, neighbors share one.
    """
    side = min(len(names), _MAP_SIDE)
    pixel = {name: index * side // len(names) for index, name in enumerate(names)}
    counts = np.zeros((side, side))
    for label, row in confusion.items():
        for predicted, count in row.items():
            counts[pixel[label], pixel[predicted]] += count
    ink = np.sqrt(counts / np.maximum(counts.sum(1, keepdims=True), 1))  # the root brings out rare mistakes
    return data_uri((255 - ink[..., None] * (235, 175, 95)).astype(np.uint8), side)
