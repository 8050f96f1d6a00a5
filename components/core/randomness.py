"""Everything random is a function of (seed, purpose, step), so no generator state is ever saved."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, step: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), step])
