"""One device, all local GPUs, or the workers of `TF_CONFIG`, behind the same few calls."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from components.core import cluster, console
from components.core.errors import RunError
from models import device

_LEAST_SHARE = 16  # images for each GPU; with fewer, batch norm is noisy and the GPU idles


def strategy(batch_size: int | None = None) -> tf.distribute.Strategy:
    """The process's strategy. In a cluster it must be made before TensorFlow runs anything."""
    return _cluster_strategy() if cluster.current().size > 1 else local_strategy(batch_size)


def local_strategy(batch_size: int | None = None) -> tf.distribute.Strategy:
    """For work that one machine does alone, on as many GPUs as a batch of this size can feed."""
    gpus = [each.name for each in tf.config.list_logical_devices("GPU")]
    devices = gpus or [each.name for each in tf.config.list_logical_devices("CPU")]
    if len(devices) == 1 or cluster.current().size > 1:
        return tf.distribute.get_strategy()
    count = gpus_for(batch_size, len(gpus)) if gpus and batch_size else len(devices)
    if count < len(devices):
        _say_once(
            f"A batch of {batch_size} feeds {count} of the {len(gpus)} GPUs. To use all, make "
            f"--search_batch_size and --retrain_batch_size multiples of {_LEAST_SHARE * len(gpus)}."
        )
    return _mirrored(tuple(devices[:count])) if count > 1 else tf.distribute.get_strategy()


def gpus_for(batch_size: int, available: int) -> int:
    counts = range(1, min(available, batch_size // _LEAST_SHARE) + 1)
    return max((count for count in counts if batch_size % count == 0), default=1)


@functools.cache
def _cluster_strategy() -> tf.distribute.Strategy:
    kinds = tf.distribute.experimental.CommunicationImplementation
    transport = kinds.NCCL if device.on_gpu() else kinds.AUTO
    options = tf.distribute.experimental.CommunicationOptions(implementation=transport)
    return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)


@functools.cache
def _mirrored(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    class Mirrored(tf.distribute.MirroredStrategy):
        # Strategies of different sizes would join one collective group. There is no public way to part them.
        _collective_key_base = 100 * len(devices)

    return Mirrored(devices)


_say_once = functools.cache(console.say)


def shards(strategy: tf.distribute.Strategy) -> list[slice]:
    """The samples of a batch that each of this process's replicas takes.

    Every n-th one, so that each replica sees both domains, and labeled and unlabeled images, in proportion.
    """
    replicas = strategy.experimental_distribute_values_from_function(
        lambda context: context.replica_id_in_sync_group
    )
    return [
        slice(int(i), None, strategy.num_replicas_in_sync)
        for i in strategy.experimental_local_results(replicas)
    ]


def wait_for_all() -> None:
    """Each worker of a cluster waits here for all the others, since a sum needs every one."""
    if cluster.current().size > 1:
        shared = _cluster_strategy()
        with explained_losses():
            own = shared.experimental_distribute_values_from_function(lambda context: tf.zeros(1))
            shared.reduce("SUM", own, None).numpy()


@contextlib.contextmanager
def explained_losses() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        if "Collective" not in error.message:
            raise
        raise RunError(
            f"Lost touch with another worker ({error.message.strip().splitlines()[-1].strip()}). "
            "Finished work is kept: restart all workers with the same command."
        ) from error


def total(values: Any) -> Any:
    """Inside a step: sums a structure of tensors over the replicas."""
    context = tf.distribute.get_replica_context()
    return values if context.num_replicas_in_sync == 1 else context.all_reduce("SUM", values)


def compile_step(
    strategy: tf.distribute.Strategy, step: Callable[..., dict[str, tf.Tensor]]
) -> Callable[[Sequence[Any], Any], dict[str, tf.Tensor]]:
    """Turns `step(inputs, common)` into a function of (the inputs of each local replica, common).

    The step returns its metrics as sums, which come back added over all replicas.
    """
    local = len(shards(strategy))

    def replica_step(inputs: Any, common: Any) -> dict[str, tf.Tensor]:
        return total(step(inputs, common))

    # XLA cannot add over replicas. With several, it compiles what each of them calls: the gradient.
    @tf.function(autograph=False, jit_compile=device.on_gpu() and strategy.num_replicas_in_sync == 1)
    def run(inputs: Sequence[Any], common: Any) -> dict[str, tf.Tensor]:
        mine = strategy.experimental_distribute_values_from_function(
            lambda context: inputs[context.replica_id_in_sync_group % local]
        )
        return strategy.experimental_local_results(strategy.run(replica_step, (mine, common)))[0]

    return device.tf32(True)(run)
