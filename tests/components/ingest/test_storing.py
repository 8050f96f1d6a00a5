import io

import numpy as np
import pytest
from PIL import Image

from components.data.decoding.images import Decoding, Preprocessing, load_image, opened
from components.data.decoding.rasters import Raster
from components.ingest.storing import Storing


def steps(side, fit="stretch"):
    return Preprocessing(side, side, fit, decoding=Decoding(ranges={"uint16": (0, 4000)}))


def scene(width, height, grain=12):
    rng = np.random.default_rng(0)
    shapes = Image.fromarray(rng.integers(256, size=(9, 12, 3), dtype=np.uint8)).resize((width, height))
    return (np.asarray(shapes) + rng.normal(0, grain, (height, width, 3))).clip(0, 255).astype(np.uint8)


def file_of(pixels, kind="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def stored(content, fit="stretch"):
    with opened(content, steps(128, fit)) as picture:
        return Storing(steps(128, fit), steps(224, fit)).file(content, picture)


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
@pytest.mark.parametrize("shape", [(1200, 900), (300, 260), (6000, 100)])
def test_a_photograph_takes_under_100_kb_and_gives_nearly_its_own_pixels_at_every_size(shape, fit):
    exif = Image.Exif()
    exif[0x0112] = 6  # turned
    original = file_of(scene(*shape), exif=exif)
    copy = stored(original, fit)
    assert len(copy) < 100_000 < len(original)
    for side in (64, 224):
        own, derived = (load_image(each, steps(side, fit)).astype(int) for each in (original, copy))
        assert np.abs(own - derived).mean() < 2.5


def test_a_small_file_is_kept_as_it_is():
    original = file_of(scene(300, 200), "JPEG")
    assert stored(original) == original


@pytest.mark.parametrize("values", [scene(32, 40), scene(500, 400)[..., 0].astype(np.uint16) * 15])
def test_tiny_and_deep_images_lose_nothing(values):
    content = Raster.of(values) if values.dtype == np.uint8 else file_of(values)
    np.testing.assert_array_equal(load_image(stored(content), steps(224)), load_image(content, steps(224)))
