from components.training.trainer import Trainer
from models.spec import Cells, ModelSpec


def from_scratch(genotype, options, data, *arguments):
    spec = ModelSpec(data.image_size, cells=Cells(genotype, options.cells, options.channels))
    return Trainer(spec, options, data, *arguments)
