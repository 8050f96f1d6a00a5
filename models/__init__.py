"""Cell-based networks in Keras: genotypes, the final network, the supernet and the discriminator.

Names load on first use, so that `models.cells.genotype` can be imported without TensorFlow.
"""

import importlib
from typing import Any

_HOMES = {
    "Genotype": "cells.genotype",
    "PUBLISHED": "cells.published",
    "NetworkSpec": "spec",
    "build_network": "build",
    "Supernet": "cells.supernet",
    "GradientReversal": "discriminator",
}
__all__ = ["PUBLISHED", "Genotype", "GradientReversal", "NetworkSpec", "Supernet", "build_network"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
