"""A picture gets one answer, however it is passed."""

import io

import numpy as np
import pytest
from PIL import Image

import adaptnas
from pipeline import run
from pipeline.engine import flags
from tests.pipeline.test_decision import COLORS, finished, pictures, save

DARK = pictures(6, 7) // 12


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tmp_path_factory.mktemp("containers")
    return adaptnas.load(finished(root, save(root / "target", pictures(30, 1))))


def test_any_type_scale_or_container_gives_the_same_probabilities(model, tmp_path):
    files = sorted(tmp_path.joinpath(save(tmp_path, DARK, labeled=False)).iterdir())
    for given in (
        *(DARK.astype(kind) for kind in (np.float32, np.int64)),
        *(DARK / 255, DARK / 127.5 - 1, list(DARK / 255), DARK.transpose(0, 3, 1, 2) / 255),
        tmp_path,
        [file.read_bytes() for file in files],
        [io.BytesIO(file.read_bytes()) for file in files],
        list(map(Image.open, files)),
    ):
        np.testing.assert_array_equal(model.probabilities(given), model.probabilities(DARK))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (DARK[0].transpose(2, 0, 1), "channels first"),
        (np.repeat(np.random.default_rng(0).random((20, 1, 8)), 8, 1).reshape(20, 64), "flat rows"),
        ((DARK - 10.0) / 3.3, "not normalized"),
    ],
)
def test_an_array_in_doubt_is_refused(model, given, cause):
    with pytest.raises(adaptnas.InputError, match=cause):
        model.predict(given)


def test_missing_labels_and_a_frames_columns(model):
    class Frame:
        columns = COLORS[::-1]

        def __array__(self, *_, **__):
            return np.eye(3)[::-1][np.arange(12) % 3]

    images = pictures(12, 8)
    assert model.evaluate((images, ["red", None, float("nan")] * 4))["count"] == 4
    assert model.evaluate((images, Frame()))["confusion"] == model.evaluate((images, COLORS * 4))["confusion"]


def test_a_second_source_joins_the_first_and_survives_the_saved_command():
    given = flags.parse(["--source=a", "--target=x", "--source=b", "--source=a"], run.sections(), "")
    assert given["source"] == ["a", "b"] and flags.parse(flags.arguments(given), run.sections(), "") == given
