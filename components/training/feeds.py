"""The feed that the options of a search or a retraining come to."""

from components.data.augment import Augmentation
from components.data.feed import Feed
from components.data.map_feed import MapFeed
from components.data.maps import Maps
from components.data.store import Dataset
from components.data.views import Views
from components.training.options import TrainingOptions


def feed_for(
    options: TrainingOptions, data: Dataset, size: int, seed: int, maps: Maps | None, most_views: int
) -> Feed:
    """`maps` of up to `most_views` views of each image or, without them, images of side `size`."""
    flip, keep_color = data.picks.flip if options.flip is None else options.flip, data.picks.color_matters
    if maps is None:
        return Augmentation(options.augmentation, size, data.image_size / data.stored_size, flip, keep_color)
    views = min(most_views, 1 + flip) if options.augmentation == "none" else most_views
    return MapFeed(maps, Views(seed, flip, keep_color), views)
