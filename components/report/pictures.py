"""Images for the report, as data URIs."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from components.data.store import NO_LABEL, Dataset, ranks

_SAMPLES = 20
_THUMBNAIL_SIDE, _ENLARGED_SIDE = 128, 64
_MAP_SIDE = 250


def data_uri(pixels: np.ndarray, side: int = _THUMBNAIL_SIDE, exact: bool = False) -> str:
    kind, content = encoded(pixels, side, exact)
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def encoded(pixels: np.ndarray, side: int, exact: bool = False) -> tuple[str, bytes]:
    """JPEG makes photographs five times smaller, but would smear what the page enlarges."""
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((side, side))
    kind = "png" if exact or max(image.size) <= _ENLARGED_SIDE else "jpeg"
    image.save(file, kind, quality=85)
    return f"image/{kind}", file.getvalue()


def samples(data: Dataset, domain: str) -> list[tuple[str, str]]:
    """Training images as the network sees them, with their labels. The classes take turns."""
    train = data.scoring_subset(domain, "train")
    shown = train[np.lexsort((train.labels, ranks(train.labels)))[:_SAMPLES]]
    names = ["" if label == NO_LABEL else data.classes[label] for label in shown.labels]
    return list(zip(map(data_uri, shown.take(size=data.image_size)), names, strict=True))


def stored_image(data: Dataset, domain: str, row: int) -> str:
    return data_uri(data.everything(domain).take([row], data.image_size)[0])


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
    return data_uri((255 - ink[..., None] * (235, 175, 95)).astype(np.uint8), side, exact=True)
