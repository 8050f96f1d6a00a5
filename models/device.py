"""Which arrangement of the kernels suits this machine: a CPU's tuned ones, or plain ones compiled by XLA."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

_PRECISION = threading.RLock()


def on_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def called(function: Callable[..., Any]) -> Callable[..., Any]:
    """Traced once and left as a call, however often a step uses it. On a GPU it is one program of XLA."""
    how = {"jit_compile": True} if on_gpu() else {"experimental_attributes": {"_noinline": True}}
    return tf.function(function, autograph=False, **how)


@contextlib.contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Whether a GPU may multiply with 10 bits of mantissa. It is the process's, so threads wait."""
    with _PRECISION if on_gpu() else contextlib.nullcontext():
        tf.config.experimental.enable_tensor_float_32_execution(allowed)
        try:
            yield
        finally:
            tf.config.experimental.enable_tensor_float_32_execution(False)
