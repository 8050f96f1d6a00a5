"""The feed that the options of a search or a retraining come to."""

from components.data.augment import Augmentation
from components.data.feed import Feed
from components.data.store import Dataset
from components.features.features import Features
from components.features.feed import FeatureFeed
from components.features.views import Views, view_count
from components.training.options import TrainingOptions


def feed_for(
    options: TrainingOptions, data: Dataset, size: int, seed: int, features: Features | None, most_views: int
) -> Feed:
    """The `features` of up to `most_views` views of each image or, without them, images of side `size`."""
    flip, keep_color = data.picks.flip if options.flip is None else options.flip, data.picks.color_matters
    if features is None:
        return Augmentation(options.augmentation, size, data.image_size / data.stored_size, flip, keep_color)
    views = min(most_views, 1 + flip) if options.augmentation == "none" else most_views
    return FeatureFeed(
        features, Views(seed, flip, keep_color), view_count(features.prefix.multiply_adds, views)
    )
