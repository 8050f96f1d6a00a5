"""Augmentation. Each image's parameters are drawn in NumPy for the whole batch, and applied in the graph.

So the graph holds no random op, and an image is treated alike however the batch is divided among replicas.
"""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np
import tensorflow as tf
from PIL import Image

from components.core.sizes import Size, central, shape_of, times
from components.data.feed import Draw
from components.data.store import Subset
from components.data.warping import warped

_LUMA = np.array([0.299, 0.587, 0.114])
_BLUR = np.outer([1, 2, 1], [1, 2, 1]) / 16
_ROTATION, _SHEAR, _SHIFT = 0.2, 0.2, 0.08  # radians, slope, and share of the side
_LOG_ZOOM, _LOG_ASPECT = 0.4, 0.25
_INVERTED_IMAGES, _INVERTED_CHANNELS = 0.25, 0.1
_CLUTTER_GAIN = 5
_PLAIN_LEVELS = 8  # of 255


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """A policy, and the `Feed` of a network that reads images.

    Attributes:
        kind: `none`; `crop` (pad by an eighth and crop); `resized_crop` or `mild` (affine), both with color
            jitter; or `strong` (affine, blur, tone, color and clutter), which stands in for what differs
            between domains.
        size: of the result.
        view: the share of a stored image's side that the model sees at test time.
        flip: mirror half of the images.
        keep_color: leave out what would change the color or brightness that tells the classes apart.
        pose: scales how far an affine change turns, shears, zooms and shifts.
        printed: the chance that `strong` prints an image on a backdrop, in the opposite color. None leaves
            that out of the graph.
        images: each domain's, in place of a batch's own.
    """

    kind: str
    size: Size
    view: float = 1.0
    flip: bool = False
    keep_color: bool = False
    pose: float = 1.0
    printed: float | None = None
    images: Mapping[str, np.ndarray] | None = None

    def draw(
        self, rng: np.random.Generator, count: int, cutout: float = 0.0, backdrops: np.ndarray | None = None
    ) -> Draw:
        """Parameters for `count` images.

        Args:
            cutout: the hole's sides, as a share of the image's.
            backdrops: `count` images whose backgrounds `strong` lays over these as clutter.
        """
        draw = {"warp": self._warps(rng, count)}
        if self.kind in ("resized_crop", "mild", "strong") and not self.keep_color:
            draw |= _jitter(rng, count)
        if self.kind == "strong":
            draw["blur"] = rng.uniform(-1, 1, (count, 1, 1, 1))
        if self.kind == "strong" and not self.keep_color:
            draw |= _restyle(rng, draw["color"])
            if backdrops is not None:
                draw["clutter"] = _clutter(rng, backdrops, self.size)
            if backdrops is not None and self.printed is not None:
                chosen = rng.random((count, 1, 1, 1)) < self.printed * _have_backgrounds(backdrops)
                draw["backdrop"] = chosen * _borders(rng, backdrops, self.size)
        draw |= holes(rng, count, self.size, cutout)
        return {name: value.astype(np.float32) for name, value in draw.items()}

    def read(self, batch: Subset, draw: Draw | None = None, turns: np.ndarray | None = None) -> np.ndarray:
        images = self._own(batch).take()
        return images if turns is None else rotated(images, turns)

    def served(self, batch: Subset) -> np.ndarray:
        return self._own(batch).take(size=self.size)

    def _own(self, batch: Subset) -> Subset:
        return dataclasses.replace(batch, images=self.images[batch.domain]) if self.images else batch

    def apply(self, images: tf.Tensor, draw: dict[str, tf.Tensor]) -> tf.Tensor:
        """Stored uint8 images to augmented float32 ones, still from 0 to 255."""
        shape = [draw[name].shape[1] for name in ("rows", "columns")]  # a supernet's steps differ in size
        x = self._warp(tf.cast(images, tf.float32) / 255, draw["warp"], shape)
        if "backdrop" in draw:
            x = tf.abs(x - draw["backdrop"])
        if "blur" in draw:
            padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "SYMMETRIC")
            blurred = tf.nn.conv2d(
                padded, np.einsum("hw,io->hwio", _BLUR, np.eye(3)).astype(np.float32), 1, "VALID"
            )
            x = tf.clip_by_value(x + draw["blur"] * (blurred - x), 0, 1)
        if "tone" in draw:
            x = _stretched(x)
            x += draw["tone"] * x * (1 - x)
        if "color" in draw:
            x = tf.reshape(tf.reshape(x, [x.shape[0], -1, 3]) @ draw["color"], x.shape)
            mean = tf.reduce_mean(x, [1, 2, 3], keepdims=True)
            x = mean + draw["contrast"] * (x - mean)
        if "clutter" in draw:
            x += draw["clutter"] * tf.math.reduce_std(x, [1, 2], keepdims=True)
        x = _stretched(x) if "tone" in draw else tf.clip_by_value(x, 0, 1)
        return 255 * cut_out(x, draw)

    def plain(self, images: tf.Tensor) -> tf.Tensor:
        """The view that the model gets at test time."""
        return tf.cast(images[:, *central(self.size, images.shape[1:3])], tf.float32)

    def _warp(self, x: tf.Tensor, warps: tf.Tensor, shape: list[int]) -> tf.Tensor:
        if self.kind != "strong":
            return warped(x, warps, shape, {"crop": "CONSTANT", "mild": "REFLECT"}.get(self.kind, "NEAREST"))
        # What comes into view takes the color of the corners, the best guess at the background.
        corners = tf.gather(tf.gather(x, [0, x.shape[1] - 1], axis=1), [0, x.shape[2] - 1], axis=2)
        background = tf.reduce_mean(corners, [1, 2], keepdims=True)
        return warped(x - background, warps, shape, "CONSTANT") + background

    def _warps(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """For each image, the map from a pixel of the result to its place in the stored image."""
        linear, shift = np.tile(np.eye(2), (count, 1, 1)), np.zeros((count, 2))
        size, stored = (np.array(shape_of(x)[::-1]) for x in (self.size, times(self.size, 1 / self.view)))
        if self.kind == "crop":
            reach = np.maximum(1, size // 8)
            shift += rng.integers(-reach, reach + 1, (count, 2))
        elif self.kind == "resized_crop":
            aspect = np.exp(rng.uniform(-1, 1, (count, 1)) * np.log(4 / 3) * [0.5, -0.5])
            extent = np.minimum(1, np.sqrt(rng.uniform(0.08, 1, (count, 1))) * aspect) * stored
            linear = linear * (extent / size)[:, None]
            shift = rng.uniform(-0.5, 0.5, (count, 2)) * (stored - extent)
        elif self.kind in ("mild", "strong"):
            angle = rng.uniform(-1, 1, count) * _ROTATION * self.pose
            cos, sin = np.cos(angle), np.sin(angle)
            linear = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
            linear[:, 0, 1] += rng.uniform(-1, 1, count) * _SHEAR * self.pose
            linear *= np.exp(rng.uniform(-1, 1, (count, 1, 1)) * _LOG_ZOOM * self.pose)
            linear *= np.exp(rng.uniform(-1, 1, (count, 2, 1)) * _LOG_ASPECT * self.pose)
            shift = rng.uniform(-1, 1, (count, 2)) * size * _SHIFT * self.pose
        if self.flip:
            linear[:, :, 0] *= rng.choice([-1, 1], (count, 1))
        center = (size - 1) / 2
        offset = (stored - size) // 2 + center + shift - linear @ center
        return np.pad(
            np.concatenate([linear, offset[:, :, None]], axis=2).reshape(count, 6), [(0, 0), (0, 2)]
        )


def holes(rng: np.random.Generator, count: int, size: Size, cutout: float) -> Draw:
    """The rows and the columns of a hole in each image, whose sides are `cutout` of the whole."""
    middles, found = rng.integers(shape_of(size), size=(count, 2)), {}
    for name, length, middle in zip(("rows", "columns"), shape_of(size), middles.T, strict=True):
        places = np.arange(length) - middle[:, None] + (side := round(cutout * length)) // 2
        found[name] = ((places >= 0) & (places < side)).astype(np.float32)
    return found


def cut_out(x: tf.Tensor, holes: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Fills each image's hole with its mean."""
    cut = tf.expand_dims(tf.einsum("bh,bw->bhw", holes["rows"], holes["columns"]), -1)
    return x + cut * (tf.reduce_mean(x, [1, 2], keepdims=True) - x)


def rotated(images: np.ndarray, quarter_turns: Iterable[int]) -> np.ndarray:
    """Each keeps its height and width."""
    turned = (Image.fromarray(np.rot90(x, turns)) for x, turns in zip(images, quarter_turns, strict=True))
    return np.array([each.resize(images.shape[2:0:-1], Image.Resampling.BILINEAR) for each in turned])


def _jitter(rng: np.random.Generator, count: int) -> Draw:
    """Brightness, saturation and contrast, each within 40%."""
    brightness, saturation, contrast = rng.uniform(0.6, 1.4, (3, count, 1, 1))
    color = brightness * (saturation * np.eye(3) + (1 - saturation) * _LUMA[:, None])
    return {"color": color, "contrast": contrast[..., None]}


def _restyle(rng: np.random.Generator, color: np.ndarray) -> Draw:
    """A new tone curve for every image; some are inverted, whole or in a channel."""
    count = len(color)
    inverted = (rng.random((count, 1, 1)) < _INVERTED_IMAGES) ^ (
        rng.random((count, 1, 3)) < _INVERTED_CHANNELS
    )
    return {"tone": rng.uniform(-1, 1, (count, 1, 1, 1)), "color": np.where(inverted, -color, color)}


def _clutter(rng: np.random.Generator, images: np.ndarray, size: Size) -> np.ndarray:
    """A corner of each image, mirrored to fill the frame, in units of that image's own deviation.

    Corners are mostly background, so this is as busy as the backgrounds, and nothing where they are plain.
    """
    images = np.rot90(rng.permutation(images), int(rng.integers(4)), (1, 2)).astype(np.float32)
    tiles = _tiled(images, *(max(1, each // 4) for each in images.shape[1:3]), size=size)
    tiles = (tiles - tiles.mean((1, 2), keepdims=True)) / (images.std((1, 2), keepdims=True) + 8)
    return tiles * rng.uniform(-1, 1, (len(images), 1, 1, 1)) * _CLUTTER_GAIN


def _have_backgrounds(images: np.ndarray) -> bool:
    """Where most corners are alike, the ground is plain and a border would show only bits of the objects."""
    corners = images[:, 0, 0].astype(np.float32)
    return bool(np.median(np.abs(corners - np.median(corners, 0))) > _PLAIN_LEVELS)


def _borders(rng: np.random.Generator, images: np.ndarray, size: Size) -> np.ndarray:
    """A border of each image, mirrored down the frame, from 0 to 1. It shows little of a centered object."""
    images = np.rot90(rng.permutation(images), int(rng.integers(4)), (1, 2))
    return _tiled(images, max(1, images.shape[1] // 5), images.shape[2], size=size) / np.float32(255)


def _tiled(images: np.ndarray, *corner: int, size: Size) -> np.ndarray:
    """The top left `corner`, mirrored to fill `size`."""
    pairs = zip(corner, shape_of(size), strict=True)
    rows, columns = (np.pad(np.arange(part), (0, whole), "symmetric")[:whole] for part, whole in pairs)
    return images[:, rows][:, :, columns]


def _stretched(x: tf.Tensor) -> tf.Tensor:
    low = tf.reduce_min(x, [1, 2, 3], keepdims=True)
    return (x - low) / (tf.reduce_max(x, [1, 2, 3], keepdims=True) - low + 1e-3)
