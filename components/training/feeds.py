"""The feed that the options of a search or a retraining come to."""

import dataclasses
from pathlib import Path

from components.core.sizes import Size
from components.data.augment import Augmentation
from components.data.resized import Resized
from components.data.store import DOMAINS, Dataset
from components.features.features import Features
from components.features.feed import FeatureFeed
from components.features.views import Views, view_count
from components.training.options import TrainingOptions

_POSE = 0.4


def image_feed(options: TrainingOptions, data: Dataset, size: Size) -> Augmentation:
    flip = data.picks.flip if options.flip is None else options.flip
    pose = float(data.picks.cutout > 0)
    return Augmentation(options.augmentation, size, data.view, flip, data.picks.color_matters, pose)


def backbone_feed(options: TrainingOptions, data: Dataset, size: Size, scratch: Path) -> Augmentation:
    """Images of any size, as `predict` would make them. A pretrained network needs no `strong` changes."""
    feed, resized = image_feed(options, data.at(size), size), Resized(data.at(size), size, scratch)
    images = {domain: resized.everything(domain).images for domain in DOMAINS}
    return dataclasses.replace(
        feed, kind="mild" if feed.kind == "strong" else feed.kind, pose=_POSE * feed.pose, images=images
    )


def feature_feed(
    options: TrainingOptions, data: Dataset, seed: int, features: Features, most: int
) -> FeatureFeed:
    """Of up to `most` views of each image."""
    like = image_feed(options, data, features.prefix.size)
    views = min(most, 1 + like.flip) if like.kind == "none" else most
    return FeatureFeed(
        features,
        Views(seed, like.flip, like.keep_color, not like.pose),
        view_count(features.prefix.multiply_adds, views),
    )
