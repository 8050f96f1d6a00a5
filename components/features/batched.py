"""A frozen prefix on the GPU, compiled, in full float32."""

import keras
import numpy as np
import tensorflow as tf

from components.core.errors import RunError
from components.core.sizes import spelled
from models import device

BATCH = 32


class Batched:
    """Every batch is padded to one size, so that an image meets the same kernels in any company."""

    def __init__(self, model: keras.Model) -> None:
        self._run = device.tf32(False)(device.called(lambda x: model(x, training=False)))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        padded = np.pad(images, [(0, -len(images) % BATCH), *[(0, 0)] * 3])
        try:
            parts = [self._run(each) for each in np.split(padded, len(padded) // BATCH)]
        except tf.errors.ResourceExhaustedError as error:
            raise RunError(
                f"The GPU has too little memory for {BATCH} images of {spelled(images.shape[1:3])} px in a "
                "pretrained network. Lower --image_size, or name a smaller network in --pretrained."
            ) from error
        return np.concatenate(parts)[: len(images)]
