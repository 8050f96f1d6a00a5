"""Fine-tunes a small convolutional network on the source, and gives it each domain's batch statistics."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image, ImageEnhance
from safetensors.numpy import save_file

from components.core import console
from components.core.randomness import generator
from components.data.store import Subset
from models.backbones.backbone import WEIGHTS
from models.backbones.convolutional import Convolutional, Convolutions
from models.layers import NORM_EPSILON, Tensor

STEPS, BATCH = 200, 32
_RATE, _HEAD_RATE, _WARMUP, _SMOOTHING = 5e-4, 2e-3, 0.2, 0.1
_ZOOM, _TURN, _SHIFT, _JITTER = (0.7, 1.5), 0.25, 0.1, 0.3
_MOST_MEASURED, _MEASURED_AT_ONCE = 512, 64  # images, for a domain's statistics


class _Unfolded(Convolutions):
    """Batch norm takes its statistics from the batch, and leaves them in `measured`."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__(dict(tensors))
        self.read, self.measured = set[str](), dict[str, Tensor]()

    def __call__(self, x: Tensor, conv: str, norm: str = "", stride: int = 1, activation: str = "") -> Tensor:
        names = f"{conv}.weight", *([f"{norm}.weight", f"{norm}.bias"] if norm else [f"{conv}.bias"])
        self.read.update(names)
        kernel, *others = (self._tensors[name] for name in names)
        padding, strides = [[0, 0], *[[kernel.shape[2] // 2] * 2] * 2, [0, 0]], [1, stride, stride, 1]
        if kernel.shape[1] == 1 < x.shape[-1]:
            x = tf.nn.depthwise_conv2d(x, tf.transpose(kernel, (2, 3, 0, 1)), strides, padding)
        else:
            x = tf.nn.conv2d(x, tf.transpose(kernel, (2, 3, 1, 0)), strides, padding)
        if norm:
            x, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, *others, epsilon=NORM_EPSILON)
            self.measured |= {f"{norm}.running_mean": mean, f"{norm}.running_var": variance}
        else:
            x += others[0]
        return keras.activations.get(activation or None)(x)


def _embed(network: Convolutional, tensors: Mapping[str, Tensor], images: Tensor) -> tuple[Tensor, _Unfolded]:
    mean, deviation = network.pixel_statistics
    conv, x = _Unfolded(tensors), (tf.cast(images, tf.float32) / 255 - mean) / deviation
    for index in range(network.depth):
        x = network.stage(conv, x, index)
    return tf.reduce_mean(x, (1, 2)), conv


def fine_tuned(network: Convolutional, source: Subset, size: int, flip: bool) -> dict[str, np.ndarray]:
    """Its weights. On the CPU, where these kernels give the same bits each time."""
    with tf.device("CPU"):
        tensors, classes = network.tensors(), int(source.labels.max()) + 1
        pooled, conv = _embed(network, tensors, np.zeros((2, size, size, 3), np.uint8))
        names = sorted(conv.read)
        # One vector, since an optimizer takes seconds to trace for each hundred variables.
        flat = keras.Variable(np.concatenate([tensors[name].ravel() for name in names]))
        head = keras.Variable(np.zeros((pooled.shape[1], classes), np.float32))
        warmup = int(_WARMUP * STEPS)
        rates = (
            keras.optimizers.schedules.CosineDecay(0.0, STEPS - warmup, warmup_target=x, warmup_steps=warmup)
            for x in (_RATE, _HEAD_RATE)
        )
        optimizers = [keras.optimizers.Adam(rate) for rate in rates]
        for optimizer, variable in zip(optimizers, (flat, head), strict=True):
            optimizer.build([variable])

        def weights() -> dict[str, Tensor]:
            parts = tf.split(flat.value, [tensors[name].size for name in names])
            return {name: tf.reshape(x, tensors[name].shape) for name, x in zip(names, parts, strict=True)}

        @tf.function
        def step(images: Tensor, labels: Tensor) -> None:
            with tf.GradientTape() as tape:
                logits = _embed(network, weights(), images)[0] @ head.value
                wanted = (1 - _SMOOTHING) * tf.one_hot(labels, classes) + _SMOOTHING / classes
                loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(wanted, logits))
            gradients = tape.gradient(loss, [flat.value, head.value])
            for optimizer, gradient in zip(optimizers, gradients, strict=True):
                optimizer.apply([gradient])

        with console.progress(f"tuning {network.name} on the source", STEPS, " steps") as bar:
            for batch in _batches(source, size, flip):
                step(*batch)
                bar.update()
        return {name: value.numpy() for name, value in weights().items()}


def write(
    network: Convolutional, weights: Mapping[str, np.ndarray], images: Subset, size: int, folder: Path
) -> None:
    """The network with these `weights` and the statistics of these `images`, stored as any pretrained one."""
    images = images[:_MOST_MEASURED]
    with tf.device("CPU"):
        parts = np.array_split(np.arange(len(images)), -(-len(images) // _MEASURED_AT_ONCE))
        measured = [_embed(network, weights, images.take(part, size))[1].measured for part in parts]
    statistics = {name: np.mean([each[name] for each in measured], 0) for name in measured[0]}
    folder.mkdir(parents=True, exist_ok=True)
    for file in (each for each in network.files if each != WEIGHTS and (network.folder / each).exists()):
        shutil.copyfile(network.folder / file, folder / file)
    save_file({**weights, **statistics}, folder / WEIGHTS)


def _batches(source: Subset, size: int, flip: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rarity = 1 / np.bincount(source.labels)[source.labels]
    for step in range(STEPS):
        rng = generator(0, "teach/tuning", step)
        batch = source[rng.choice(len(source), BATCH, p=rarity / rarity.sum())]
        yield np.stack([_varied(image, size, flip, rng) for image in batch.take()]), batch.labels


def _varied(image: np.ndarray, size: int, flip: bool, rng: np.random.Generator) -> np.ndarray:
    """Nearer or farther, turned, shifted and recolored. Beyond its edges it is mirrored."""
    side, zoom, turn = len(image), np.exp(rng.uniform(*np.log(_ZOOM))), rng.uniform(-_TURN, _TURN)
    padded = np.pad(
        image[:, :: -1 if flip and rng.random() < 0.5 else 1], [(side // 2,) * 2] * 2 + [(0, 0)], "reflect"
    )
    matrix = side / size / zoom * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    corner = len(padded) / 2 + side * rng.uniform(-_SHIFT, _SHIFT, 2) - matrix.sum(1) * size / 2
    varied = Image.fromarray(padded).transform(
        (size, size),
        Image.Transform.AFFINE,
        np.column_stack([matrix, corner]).ravel().tolist(),
        Image.Resampling.BILINEAR,
    )
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        varied = change(varied).enhance(1 + rng.uniform(-_JITTER, _JITTER))
    return np.asarray(varied)
