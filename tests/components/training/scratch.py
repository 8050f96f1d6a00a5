from components.features.cache import Cache
from components.features.features import Features
from components.training.feeds import feature_feed
from components.training.trainer import Trainer
from models.spec import Cells, ModelSpec


def feed_of(spec, options, data, folder):
    return spec.prefix and feature_feed(options, data, 0, Features(spec.prefix, data, Cache(folder), 1), 10)


def from_scratch(genotype, options, data, *arguments):
    spec = ModelSpec(data.image_size, cells=Cells(genotype, options.cells, options.channels))
    return Trainer(spec, options, data, *arguments)
