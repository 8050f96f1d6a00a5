import numpy as np
import pytest
import tensorflow as tf

from components.data.augment import Augmentation

IMAGES = np.random.default_rng(0).integers(1, 256, (40, 16, 16, 3), np.uint8)


def augmented(augmentation, images=IMAGES, cutout=0.0, part=slice(None)):
    draw = augmentation.draw(np.random.default_rng(0), len(images), cutout)
    return augmentation.apply(
        tf.constant(images[part]), {k: tf.constant(v[part]) for k, v in draw.items()}
    ).numpy()


def test_none_and_the_plain_view_are_the_central_crop():
    augmentation = Augmentation("none", 14, view=14 / 16)
    np.testing.assert_allclose(augmented(augmentation), IMAGES[:, 1:15, 1:15], atol=1e-3)
    np.testing.assert_array_equal(augmentation.plain(tf.constant(IMAGES)), IMAGES[:, 1:15, 1:15])


def test_crop_shifts_by_whole_pixels_and_flips_some():
    seen = set()
    for image, result in zip(IMAGES, augmented(Augmentation("crop", 16, flip=True)), strict=True):
        padded = np.pad(image, [(2, 2), (2, 2), (0, 0)])
        views = {
            (i, j, way): padded[i : i + 16, j : j + 16][:, ::way]
            for i in range(5)
            for j in range(5)
            for way in (1, -1)
        }
        (match,) = (key for key, view in views.items() if np.allclose(view, result, atol=1e-3))
        seen.add(match)
    assert [len(set(values)) for values in zip(*seen, strict=True)] == [5, 5, 2]


def test_cutout_covers_one_square_at_most():
    changed = np.abs(augmented(Augmentation("none", 16), cutout=0.5) - IMAGES).max(-1) > 1e-3
    np.testing.assert_array_equal(changed.sum((1, 2)), changed.any(1).sum(1) * changed.any(2).sum(1))
    assert changed.sum((1, 2)).max() == 64
    assert changed.sum((1, 2)).min() >= 16


@pytest.mark.parametrize("kind", ["crop", "resized_crop", "strong"])
def test_an_image_is_treated_alike_in_any_share_of_the_batch(kind):
    augmentation, part = Augmentation(kind, 8, view=0.5, flip=True), slice(1, None, 2)
    whole = augmented(augmentation, cutout=0.25)
    assert whole.shape == (40, 8, 8, 3)
    assert 0 <= whole.min() < whole.max() <= 255.001
    np.testing.assert_allclose(augmented(augmentation, cutout=0.25, part=part), whole[part], atol=1e-2)


def test_color_that_tells_classes_apart_is_kept():
    red = np.broadcast_to(np.uint8([200, 30, 30]), IMAGES.shape)
    np.testing.assert_allclose(
        augmented(Augmentation("strong", 16, keep_color=True), red, 0.25), red, atol=0.01
    )
    assert np.abs(augmented(Augmentation("strong", 16), red) - red).max() > 100


def test_clutter_is_as_busy_as_the_backdrops_corners():
    plain = np.pad(IMAGES[:, 4:-4, 4:-4], [(0, 0), (4, 4), (4, 4), (0, 0)], constant_values=90)
    draws = [
        Augmentation("strong", 16).draw(np.random.default_rng(0), 40, 0, each) for each in (plain, IMAGES)
    ]
    assert not draws[0]["clutter"].any()
    assert draws[1]["clutter"].std() > 1
