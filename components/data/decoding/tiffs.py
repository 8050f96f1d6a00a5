"""Reads gray, color and multi-band TIFFs with tifffile, since Pillow scrambles several kinds of them."""

import contextlib
import math
from collections.abc import Sequence
from typing import IO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from components.data.decoding.errors import UnreadableImage
from components.data.decoding.memory import Claim
from components.data.decoding.rasters import Raster

_MEASURED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_ALPHAS: dict[int, str] = {EXTRASAMPLE.UNASSALPHA: "A", EXTRASAMPLE.ASSOCALPHA: "a"}


def read(file: IO[bytes], bands: Sequence[int], claim: Claim, notes: list[str]) -> Raster | int:
    """The first frame, or its page for what Pillow reads well: palettes, CMYK, YCbCr and under 8 bits."""
    with tifffile.TiffFile(file, name="image") as tiff:
        series = _main_series(tiff)
        page = series.keyframe
        if page.photometric == PHOTOMETRIC.PALETTE and page.bitspersample > 8:
            return _from_palette(page, claim)
        if page.photometric not in _MEASURED or page.bitspersample < 8:
            if page.is_subifd:
                raise UnreadableImage("only its thumbnail can be read; save it as a plain TIFF")
            return page.index
        if page.dtype is None or page.dtype.kind not in "uif":
            raise UnreadableImage("its values are not real numbers")
        if _bands_last(series):
            claim(count := math.prod(series.shape[:2]), max(8 * count, 2 * series.nbytes))
            return Raster(series.asarray(maxworkers=1))
        planes = _planes(series, bands, notes)
        count, size = page.imagewidth * page.imagelength, page.nbytes * len(planes)
        claim(count, max(8 * count, 2 * size))
        values = _values(tiff, series, planes)
        # As [bands, depth, height, width, bands], whichever way the bands are stored.
        values = np.moveaxis(values.reshape(-1, *page.shaped[1:])[:, 0], 0, -1)
        values = values.reshape(page.imagelength, page.imagewidth, -1)
        own = 3 if page.photometric == PHOTOMETRIC.RGB else 1
        has_one_more = page.samplesperpixel == own + 1 and page.extrasamples
        alpha = _ALPHAS.get(page.extrasamples[0], "") if has_one_more else ""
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


def _main_series(tiff: tifffile.TiffFile) -> tifffile.TiffPageSeries:
    """The first, unless that is a thumbnail: marked as one, or a small copy in shape."""
    first = tiff.series[0].keyframe
    for series in tiff.series[1:]:
        page = series.keyframe
        scale = page.imagewidth / first.imagewidth
        alike = scale >= 2 and abs(page.imagelength / scale - first.imagelength) <= 1
        if not page.is_reduced and not page.is_mask and (first.is_reduced or alike):
            return series
    return tiff.series[0]


def _from_palette(page: tifffile.TiffPage, claim: Claim) -> Raster:
    """Pillow knows none of more than 256 colors."""
    claim(page.size, 12 * page.size)
    colors = np.asarray(page.colormap).T
    colors = colors >> 8 if colors.max() > 255 else colors  # some writers store bytes
    values = colors.astype(np.uint8)[page.asarray(maxworkers=1)]
    return Raster(values, orientation=int(page.tags.valueof("Orientation", 1)), pickable=False)


def _values(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries, planes: list[int]) -> np.ndarray:
    page = series.keyframe
    if planes == [0]:
        return page.asarray(maxworkers=1)
    if not series.is_truncated:
        return tiff.asarray(key=planes, series=series, maxworkers=1)
    # ImageJ may describe only the first plane. The others follow it, uncompressed.
    values = np.empty((len(planes), page.size), series.dtype)
    for row, plane in zip(values, planes, strict=True):
        tiff.filehandle.seek(page.dataoffsets[0] + plane * page.nbytes)
        row[:] = tiff.filehandle.read_array(tiff.byteorder + series.dtype.char, page.size)
    return values


def _bands_last(series: tifffile.TiffPageSeries) -> bool:
    """Given [height, width, bands] and no more, tifffile writes a page for each row."""
    if series.kind != "shaped" or series.axes != "QYX":
        return False
    height, width, count = series.shape
    return count != width and (height == width or 2 * count <= min(height, width))


def _planes(series: tifffile.TiffPageSeries, bands: Sequence[int], notes: list[str]) -> list[int]:
    """The pages that are bands of the first frame: ImageJ's and OME's channels, or all if bands are named."""
    page = series.keyframe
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
