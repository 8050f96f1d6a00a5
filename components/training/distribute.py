"""One device, all local GPUs, or the workers of `TF_CONFIG`, behind the same few calls."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from components.core import cluster


@functools.cache
def strategy() -> tf.distribute.Strategy:
    """The process's strategy. In a cluster it must be made before TensorFlow runs anything."""
    return tf.distribute.MultiWorkerMirroredStrategy() if cluster.current().size > 1 else local_strategy()


@functools.cache
def local_strategy() -> tf.distribute.Strategy:
    """For work that one machine does alone."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) == 1 or cluster.current().size > 1:
        return tf.distribute.get_strategy()
    return tf.distribute.MirroredStrategy([device.name for device in devices])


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

    @tf.function(autograph=False)
    def run(inputs: Sequence[Any], common: Any) -> dict[str, tf.Tensor]:
        mine = strategy.experimental_distribute_values_from_function(
            lambda context: inputs[context.replica_id_in_sync_group % local]
        )
        return strategy.experimental_local_results(strategy.run(replica_step, (mine, common)))[0]

    return run
