import dataclasses
import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from components.data.decoding import images
from components.data.decoding.errors import UnreadableImage
from components.data.decoding.images import Decoding, Preprocessing
from tests.components.data.samples import noise, save

AS_IS = Preprocessing(32, 32)
RAMP = np.tile(np.linspace(0, 1, 32), (32, 1))
GRAY_RAMP = np.rint(RAMP * 255)[..., None]
CORNERS = np.kron([[[200, 0, 0], [0, 200, 0]], [[0, 0, 200], [200, 200, 200]]], np.ones((16, 16, 1))).astype(
    "u1"
)


DECODINGS = [None]


@pytest.fixture(autouse=True, params=[None, Decoding()], ids=["as at first", "present"])
def _decoding(request):
    DECODINGS[0] = request.param


def load_image(path, preprocessing):
    return images.load_image(path, dataclasses.replace(preprocessing, decoding=DECODINGS[0]))


def loaded(tmp_path, image, kind, preprocessing=AS_IS, **options):
    image.save(tmp_path / "misnamed.dat", kind, **options)
    return load_image(tmp_path / "misnamed.dat", preprocessing).astype(int)


def assert_corners(found, expected=CORNERS):
    np.testing.assert_allclose(found[8::16, 8::16], expected[8::16, 8::16], atol=12)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM"])
def test_formats_are_told_by_content(tmp_path, kind):
    assert_corners(loaded(tmp_path, Image.fromarray(CORNERS), kind))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(("orientation", "stored"), [(6, np.rot90(CORNERS)), (2, CORNERS[:, ::-1])])
def test_orientation_is_applied_once(tmp_path, kind, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert_corners(loaded(tmp_path, Image.fromarray(stored), kind, exif=exif.tobytes()))


@pytest.mark.parametrize("name", ["upright", "turned", "mirrored"])
def test_heic_is_read_and_turned_once(name):
    """The files hold `CORNERS`, as stored for orientations 1, 6 and 2. Our decoder cannot write them."""
    assert_corners(load_image(Path(__file__).parents[3] / f"fixtures/{name}.heic", AS_IS).astype(int))


def test_damaged_exif_does_not_cost_the_picture(tmp_path):
    assert_corners(loaded(tmp_path, Image.fromarray(CORNERS), "PNG", exif=b"Exif\0\0nonsense"))


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("PNG", np.rint(RAMP * 65535).astype("u2")),
        ("TIFF", np.rint(RAMP * 65535).astype(">u2")),
        ("PPM", np.rint(RAMP * 65535).astype("u2")),
        ("TIFF", np.rint(RAMP * 65535).astype("i4")),
        ("TIFF", RAMP.astype("f4")),
        ("TIFF", (RAMP * 255).astype("f4")),
        ("TIFF", (RAMP * 2 - 1).astype("f4")),
    ],
)
def test_deep_images_keep_their_tones(tmp_path, kind, values):
    assert np.abs(loaded(tmp_path, Image.fromarray(values), kind) - GRAY_RAMP).max() <= 1


@pytest.mark.parametrize("values", [np.full((32, 32), 257 * 51, "u2"), np.full((32, 32), 0.2, "f4")])
def test_a_dark_image_is_not_brightened(tmp_path, values):
    assert (loaded(tmp_path, Image.fromarray(values), "TIFF") == 51).all()


@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_color_in_floats(tmp_path, planes):
    values = np.rot90(CORNERS / np.float32(255))
    values = values if planes == "contig" else values.transpose(2, 0, 1)
    rotated = [(0x0112, "H", 1, 6, True)]
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", planarconfig=planes, extratags=rotated)
    np.testing.assert_array_equal(load_image(tmp_path / "a.tif", AS_IS), CORNERS)


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG")])
def test_color_modes(tmp_path, mode, kind):
    image = Image.fromarray(CORNERS).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert_corners(loaded(tmp_path, image, kind))


@pytest.mark.parametrize(
    ("mode", "color", "options", "expected"),
    [
        ("L", 77, {}, [77, 77, 77]),
        ("1", 1, {}, [255, 255, 255]),
        ("RGBA", (255, 0, 0, 0), {}, [0, 0, 200]),
        ("RGBA", (255, 0, 0, 51), {}, [51, 0, 160]),
        ("LA", (9, 0), {}, [0, 0, 200]),
        ("P", 0, {"transparency": 0}, [0, 0, 200]),
    ],
)
def test_gray_and_transparency(tmp_path, mode, color, options, expected):
    on_blue = Preprocessing(2, 2, background=(0, 0, 200))
    assert (loaded(tmp_path, Image.new(mode, (4, 4), color), "PNG", on_blue, **options) == expected).all()


def test_fits(tmp_path):
    wide = noise(0, (4, 8, 3))
    path = save(tmp_path / "a.png", wide)
    stretched = Image.fromarray(wide).resize((4, 4), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(load_image(path, Preprocessing(4, 4)), stretched)
    np.testing.assert_array_equal(load_image(path, Preprocessing(4, 4, "crop")), wide[:, 2:6])
    padded = np.pad(wide, [(2, 2), (0, 0), (0, 0)], constant_values=255)
    np.testing.assert_array_equal(load_image(path, Preprocessing(8, 8, "pad")), padded)


@pytest.mark.parametrize("fit", images.FITS)
def test_a_thin_strip_fits(tmp_path, fit):
    assert load_image(save(tmp_path / "a.png", noise(0, (1, 500))), Preprocessing(4, 4, fit)).shape == (
        4,
        4,
        3,
    )


def test_center_and_round_trip():
    preprocessing, batch = Preprocessing(4, 7, "pad", background=(1, 2, 3)), noise(0, (2, 7, 7, 3))
    assert Preprocessing.from_dict(preprocessing.to_dict()) == preprocessing
    np.testing.assert_array_equal(preprocessing.center(batch), batch[:, 1:5, 1:5])
    np.testing.assert_array_equal(preprocessing.center(batch[0]), batch[0, 1:5, 1:5])


def half_of(kind):
    whole = io.BytesIO()
    Image.fromarray(noise(0, (64, 64, 3))).save(whole, kind)
    return whole.getvalue()[: whole.tell() // 2]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty file"),
        (b"<html>404</html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not an image"),
        *(
            pytest.param(half_of(kind), "truncated", id=kind)
            for kind in ("JPEG", "PNG", "TIFF", "WEBP", "GIF")
        ),
        (b"P5 16000 16000 255 ", "limit of 250,000,000 pixels"),
        (b"P5 90000 90000 255 ", "limit of 250,000,000 pixels"),
        (None, "no such file"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_bad_files_give_their_reason(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(UnreadableImage, match=reason):
        load_image(tmp_path / "a.jpg", AS_IS)
