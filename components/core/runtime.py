"""Sets up the process for TensorFlow, which reads most of its settings once, when it loads."""

import contextlib
import ctypes
import gc
import logging
import os
import sys
import tempfile
from collections.abc import Iterator

from components.core.shared_options import RuntimeOptions

_ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "1",  # off by default on AMD CPUs, where it still pays
    "GRPC_VERBOSITY": "NONE",
    "ORT_DISABLE_TELEMETRY": "1",
}
# What is set up for other projects. Keras imports matplotlib, and reads keras.json from its home.
_OVERRULED = {
    "KERAS_BACKEND": "tensorflow",
    "KERAS_HOME": os.devnull,
    "TF_USE_LEGACY_KERAS": "0",
    "MPLBACKEND": "agg",
}
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def thread_count(options: RuntimeOptions) -> int:
    if options.threads:
        return options.threads
    import joblib  # slow to import

    return joblib.cpu_count()  # within the affinity and a container's quota


def set_environment() -> None:
    """Sets the variables that libraries read on import. The user's own tuning wins."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    os.environ.update(_OVERRULED)


def start_tensorflow(options: RuntimeOptions) -> None:
    """Loads TensorFlow quietly, for deterministic work. Only the first call in a process has effect."""
    if "tensorflow" in sys.modules:
        return
    set_environment()
    _keep_freed_memory()
    with muted_stderr(), _uncollected():
        import tensorflow as tf

        tf.get_logger().setLevel(logging.ERROR)
        tf.config.threading.set_intra_op_parallelism_threads(thread_count(options))
        tf.config.threading.set_inter_op_parallelism_threads(thread_count(options))
        tf.config.experimental.enable_tensor_float_32_execution(False)  # a training step allows it for itself
        if options.deterministic:
            tf.config.experimental.enable_op_determinism()
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
        if options.cpu_replicas > 1:
            replicas = [tf.config.LogicalDeviceConfiguration()] * options.cpu_replicas
            tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], replicas)


def _keep_freed_memory() -> None:
    """By default glibc hands large blocks back to the kernel, and every step faults their pages in again."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_ARENA_MAX, 1)


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """What an import makes lives on, and the garbage collector would look through it again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def muted_stderr() -> Iterator[None]:
    """Holds back what C++ writes before its log level applies, and shows it only after a failure."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        yield
        return
    sys.stderr.flush()
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as real:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            real.write(held.read())
            raise
        finally:
            os.dup2(real.fileno(), 2)
