"""What Pillow alone would misread, and the memory that decoding takes."""

import io
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from components.data.decoding import memory
from components.data.decoding.errors import UnreadableImage
from components.data.decoding.images import Decoding, Preprocessing, opened
from components.data.decoding.rasters import Raster, range_of_many
from tests.components.data.samples import noise

COLOR = noise(0, (9, 11, 3))
GRAY = COLOR[..., :1].repeat(3, 2)
WIDE, PLANES = COLOR.astype("u2") * 257, COLOR.transpose(2, 0, 1).astype("u2") * 257


def decoded(content, **decoding):
    steps = Preprocessing(1, 1, background=(0, 0, 200), decoding=Decoding(**decoding))
    with opened(content, steps) as picture:
        return np.asarray(picture.rgb), picture.notes


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def after_a_thumbnail(values, mark, **options):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(COLOR[:4, :5], metadata=None, **mark)
        writer.write(values, metadata=None, **options)
    return file.getvalue()


PALETTE = np.pad(PLANES.reshape(3, -1), [(0, 0), (65536 - 99, 0)])
FILES = {
    "16-bit palette": (
        tiff(np.arange(65536 - 99, 65536, dtype="u2").reshape(9, 11), colormap=PALETTE),
        COLOR,
    ),
    "ImageJ in one directory": (
        tiff(
            np.stack([PLANES, PLANES // 2]),
            imagej=True,
            truncate=True,
            byteorder=">",
            metadata={"axes": "TCYX"},
        ),
        COLOR,
    ),
    "a thumbnail": (after_a_thumbnail(COLOR, {"subfiletype": 1}), COLOR),
    "an unmarked thumbnail": (after_a_thumbnail(COLOR, {}), COLOR),
    "below a thumbnail": (after_a_thumbnail(COLOR, {"subfiletype": 1, "subifds": 1}), COLOR),
    "CMYK after a thumbnail": (
        after_a_thumbnail(
            np.dstack([255 - COLOR, 0 * COLOR[..., 0]]), {"subfiletype": 1}, photometric="separated"
        ),
        COLOR,
    ),
    "planar": (tiff(PLANES, photometric="rgb", planarconfig="separate"), COLOR),
    "big-endian floats": (tiff(GRAY[..., 0] / np.float32(255), byteorder=">", compression="zlib"), GRAY),
    "LZW floats": (tiff(COLOR / 255, photometric="rgb", compression="lzw", predictor=True), COLOR),
    "tiles": (tiff(WIDE, photometric="rgb", tile=(16, 16), compression="zstd"), COLOR),
    "white is zero": (tiff(65535 - WIDE[..., 0], photometric="miniswhite"), GRAY),
    "white is zero in bytes": (tiff(255 - COLOR[..., 0], photometric="miniswhite"), GRAY),
    "ImageJ": (tiff(PLANES, imagej=True, metadata={"axes": "CYX"}), COLOR),
    "ImageJ in time": (tiff(np.stack([PLANES, PLANES // 2]), imagej=True, metadata={"axes": "TCYX"}), COLOR),
    "OME": (
        tiff(
            np.stack([PLANES, PLANES // 2], 1), ome=True, photometric="minisblack", metadata={"axes": "CZYX"}
        ),
        COLOR,
    ),
    "two channels": (tiff(PLANES[:2], imagej=True, metadata={"axes": "CYX"}), COLOR * [1, 1, 0]),
    "three gray bands": (tiff(WIDE, photometric="minisblack", planarconfig="contig"), COLOR),
    "opaque": (tiff(np.dstack([WIDE, np.full((9, 11), 65535, "u2")]), photometric="rgb"), COLOR),
}


@pytest.mark.parametrize(("content", "expected"), FILES.values(), ids=FILES)
def test_tiffs_give_the_picture_that_they_hold(content, expected):
    found, notes = decoded(content)
    np.testing.assert_array_equal(found, expected)
    assert not notes


NARROW = COLOR.astype("u2") + 29_000


@pytest.mark.parametrize(
    "content",
    [
        imagecodecs.png_encode(NARROW),
        imagecodecs.jpeg2k_encode(NARROW, reversible=True),
        b"P6 11 9 65535\n" + NARROW.astype(">u2").tobytes(),
    ],
    ids=["PNG", "JPEG 2000", "PPM"],
)
def test_color_keeps_all_16_bits(content):
    np.testing.assert_array_equal(decoded(bytes(content), ranges={"integer": (29_000, 29_255)})[0], COLOR)


@pytest.mark.parametrize("layout", [{"planarconfig": "contig"}, {"planarconfig": "separate"}, {}], ids=str)
def test_bands_are_picked(layout):
    bands = np.concatenate([noise(1, (10, 9, 11)).astype("u2"), PLANES[::-1]])
    values = bands.transpose(1, 2, 0) if layout.get("planarconfig") == "contig" else bands
    content = tiff(values, photometric="minisblack", **layout)
    np.testing.assert_array_equal(decoded(content, bands=(13, 12, 11))[0], COLOR)
    np.testing.assert_array_equal(decoded(content, bands=(13,))[0], GRAY)
    if layout:
        with pytest.raises(UnreadableImage, match=r"it has 13 bands.*--ingest_bands"):
            decoded(content)
    else:
        assert "only the first page" in decoded(content)[1][0]


def test_an_infrared_band_warns_until_bands_are_named():
    content = tiff(np.dstack([COLOR, COLOR[..., 0] // 3]), photometric="rgb")
    assert "--ingest_bands" in decoded(content)[1][0]
    found, notes = decoded(content, bands=(1, 2, 3))
    assert (found == COLOR).all() and not notes


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16])
def test_a_transparent_gray_shows_the_background(bits):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", 2, 1, bits, 0, 0, 0, 0)
    row = (1 << max(8, 2 * bits) - bits).to_bytes(max(1, bits // 4), "big")  # a pixel of 1, then one of 0
    parts = (b"IHDR", header), (b"tRNS", b"\0\1"), (b"IDAT", zlib.compress(b"\0" + row)), (b"IEND", b"")
    content = b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts)
    assert decoded(content)[0].tolist() == [[[0, 0, 200], [0, 0, 0]]]


def scene():
    return 290 + np.kron(noise(0, (8, 8)) / 25.5, np.ones((4, 4)))


@pytest.mark.parametrize(
    ("where", "value", "declared"),
    [
        (np.s_[:9], -9999, None),
        (np.s_[:20], 0, None),
        (np.s_[:9], 65535, None),
        (np.s_[:9], -3.4e38, None),
        (np.s_[:9], np.nan, None),
        (np.s_[:9], 123, 123),
        (np.s_[::7, ::7], 4321, None),
    ],
)
def test_no_data_and_hot_pixels_are_left_out(where, value, declared):
    values = scene()
    values[where] = value
    measured = values[np.abs(values - 295) <= 5]
    span = Raster(values[..., None], no_data=declared).span
    assert span == (measured.min(), measured.max())


def test_a_hot_spot_is_a_measurement():
    values = scene()
    values[5:9, 5:9] = 450
    assert Raster.of(values).span[1] == 450


def test_a_few_wild_images_do_not_widen_the_range():
    assert range_of_many(np.array([[290, 300]] * 18 + [[285, 305], [0, 5000], [np.nan] * 2])) == (285, 305)
    assert range_of_many(np.array([[900, 50_000]] * 3)) == (0, 65535)
    assert range_of_many(np.array([[0, 4095]] * 3)) == (0, 4095)


def test_a_large_jpeg_is_decoded_smaller_only_in_new_runs():
    Image.new("RGB", (2000, 1000), "teal").save(file := io.BytesIO(), "JPEG")
    for decoding, size in ((Decoding(), (1000, 500)), (None, (2000, 1000))):
        with opened(file.getvalue(), Preprocessing(8, 8, decoding=decoding)) as picture:
            assert (picture.rgb.size, round(picture.side)) == (size, 1414)


def test_threads_share_one_allowance(monkeypatch):
    content, inside, counts = tiff(COLOR), [], []
    monkeypatch.setattr(memory, "MAX_BYTES", 2 * 8 * 9 * 11)
    pairs = threading.Barrier(2, timeout=30)

    def hold(_):
        with opened(content, Preprocessing(1, 1, decoding=Decoding())):
            inside.append(1)
            pairs.wait()
            counts.append(len(inside))
            pairs.wait()
            inside.pop()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(hold, range(16)))
    assert set(counts) == {2}


def test_what_does_not_fit_is_skipped_with_the_reason(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(memory, "MAX_BYTES", 1000)
    with pytest.raises(UnreadableImage, match="decoding takes 5 kB, and the limit is 1 kB"):
        decoded(tiff(COLOR / 255, photometric="rgb"))
    monkeypatch.setattr("export.standalone.to_rgb", exhausted)
    with pytest.raises(UnreadableImage, match="too large for the memory"):
        decoded(tiff(COLOR))


def test_bands_that_were_saved_last_without_saying_so():
    values = noise(1, (30, 40, 13))
    np.testing.assert_array_equal(decoded(tiff(values), bands=(4, 3, 2))[0], values[..., [3, 2, 1]])
    with pytest.raises(UnreadableImage, match="13 bands"):
        decoded(tiff(values))


@pytest.mark.parametrize(("low", "high", "marker"), [(10, 3000, -9999), (10, 10_000, -32768), (290, 310, -1)])
def test_undeclared_markers_are_no_measurements(low, high, marker):
    values = np.tile(np.linspace(low, high, 16), (16, 1))
    values[:4] = marker
    assert Raster.of(values).span == (low, high)
