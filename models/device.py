"""Which arrangement of the kernels suits this machine."""

import tensorflow as tf


def on_gpu() -> bool:
    """There the plain kernels are the fast ones, and a reshape between them costs two changes of layout."""
    return bool(tf.config.get_visible_devices("GPU"))
