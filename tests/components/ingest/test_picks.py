import numpy as np
import pytest

from components.data.store import Picks, Subset
from components.ingest.picks import pick

DOWN, ACROSS = np.mgrid[-8:8, -8:8] + 0.5
FLAT, UPRIGHT = abs(DOWN) < 2, abs(ACROSS) < 2
ARROW = (abs(DOWN) < 5 - ACROSS) & (ACROSS > -1)
SLASH = abs(DOWN + ACROSS) < 2
WHITE = (1, 1, 1)


def picked(classes, count=30):
    """The picks for classes of a shape and a color, shifted and made noisy."""
    random = np.random.default_rng(0)
    labels = np.tile(range(len(classes)), count)
    images = [
        np.roll(shape, random.integers(-1, 2, 2), (0, 1))[..., None] * np.multiply(color, 200)
        + random.integers(0, 40, (16, 16, 3))
        for shape, color in (classes[label] for label in labels)
    ]
    return pick(Subset(np.array(images, np.uint8), np.arange(len(labels)), labels), [16])


def test_symmetric_shapes_may_be_flipped():
    assert picked([(FLAT, WHITE), (UPRIGHT, WHITE)])[0] == Picks("small", True, False, 0.25)


def test_handed_shapes_may_not():
    picks, reasons = picked([(SLASH, WHITE), (ARROW, WHITE)])
    assert (picks.flip, picks.cutout) == (False, 0.125)
    assert "from their mirror images" in reasons["flip"]


def test_classes_that_mirror_each_other_may_not():
    picks, reasons = picked(
        [(shape, WHITE) for shape in (ARROW, ARROW[:, ::-1], ARROW.T, ARROW.T[::-1], FLAT)]
    )
    assert (picks.flip, reasons["flip"]) == (False, "mirroring turns one class into another")


@pytest.mark.parametrize("colors", [[(1, 0, 0), (0, 1, 0)], [(0.3,) * 3, (0.6,) * 3, WHITE]])
def test_color_or_brightness_as_the_class(colors):
    assert picked([(FLAT, color) for color in colors])[0].color_matters


def test_too_few_images_get_the_careful_picks():
    picks, reasons = picked([(FLAT, WHITE), (UPRIGHT, WHITE)], count=2)
    assert not picks.flip
    assert "too few" in reasons["flip"]
    assert picks.color_matters


def test_color_that_tells_only_two_classes_apart():
    shapes = [(shape, WHITE) for shape in (FLAT, UPRIGHT, SLASH, SLASH[::-1], ARROW.T, ARROW.T[::-1])]
    assert not picked(shapes[:4])[0].color_matters
    picks, reasons = picked([*shapes, (ARROW, (1, 0.2, 0.2)), (ARROW, (0.2, 1, 0.2))])
    assert picks.color_matters
    assert "two of the classes" in reasons["color_matters"]
