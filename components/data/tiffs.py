"""Reads gray, color and multi-band TIFFs with tifffile, since Pillow scrambles several kinds of them."""

import contextlib
import math
from collections.abc import Sequence
from typing import IO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from components.data.errors import UnreadableImage
from components.data.memory import Claim
from components.data.rasters import Raster

_MEASURED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_ALPHAS: dict[int, str] = {EXTRASAMPLE.UNASSALPHA: "A", EXTRASAMPLE.ASSOCALPHA: "a"}


def read(file: IO[bytes], bands: Sequence[int], claim: Claim, notes: list[str]) -> Raster | None:
    """The first frame. None for palettes, CMYK, YCbCr and fewer than 8 bits, which Pillow reads well."""
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        if page.photometric not in _MEASURED or page.bitspersample < 8:
            return None
        if page.dtype is None or page.dtype.kind not in "uif":
            raise UnreadableImage("its values are not real numbers")
        if _bands_last(series := tiff.series[0]):
            claim(count := math.prod(series.shape[:2]), max(8 * count, 2 * series.nbytes))
            return Raster(series.asarray(maxworkers=1))
        planes = _planes(tiff, bands, notes)
        count, size = page.imagewidth * page.imagelength, page.nbytes * len(planes)
        claim(count, max(8 * count, 2 * size))
        values = np.asarray(tiff.asarray(key=planes, series=0 if planes != [0] else None, maxworkers=1))
        # As [bands, depth, height, width, bands], whichever way the bands are stored.
        values = np.moveaxis(values.reshape(-1, *page.shaped[1:])[:, 0], 0, -1)
        values = values.reshape(page.imagelength, page.imagewidth, -1)
        own = 3 if page.photometric == PHOTOMETRIC.RGB else 1
        alpha = (
            _ALPHAS.get(page.extrasamples[0], "")
            if page.samplesperpixel == own + 1 and page.extrasamples
            else ""
        )
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            top = 2**page.bitspersample - 1 if values.dtype.kind == "u" else 1
            values[..., 0] = top - values[..., 0]
        if own == 3 and values.shape[2] == 4 and not alpha and not bands:
            notes.append("only the first three of four bands are read; --ingest_bands picks others")
            values = values[..., :3]
        no_data = None
        with contextlib.suppress(TypeError, ValueError):
            no_data = float(page.tags.valueof("GDAL_NODATA"))
        return Raster(values, alpha, no_data, int(page.tags.valueof("Orientation", 1)))


def _bands_last(series: tifffile.TiffPageSeries) -> bool:
    """Given [height, width, bands] and no more, tifffile writes a page for each row."""
    if series.kind != "shaped" or series.axes != "QYX":
        return False
    height, width, count = series.shape
    return count != width and (height == width or 2 * count <= min(height, width))


def _planes(tiff: tifffile.TiffFile, bands: Sequence[int], notes: list[str]) -> list[int]:
    """The pages that are bands of the first frame: ImageJ's and OME's channels, or all if bands are named."""
    series, page = tiff.series[0], tiff.pages.first
    sizes = {
        axis: size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in page.axes
    }
    frames = math.prod(sizes.values())
    if page.samplesperpixel == 1 and "C" in sizes:
        stride = math.prod(list(sizes.values())[list(sizes).index("C") + 1 :])
        return list(range(0, stride * sizes["C"], stride))
    if page.samplesperpixel == 1 and bands and max(bands) <= frames:
        return list(range(max(bands)))
    if frames > 1:
        notes.append("only the first page is read; if the pages are bands, name them with --ingest_bands")
    return [0]
