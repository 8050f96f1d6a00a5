"""How images look, in a few numbers that need no network. One gray level is about 0.004 in each."""

import numpy as np

# What an image is called when the number is low, and when it is high.
WORDS = {
    "brightness": ("darker", "brighter"),
    "highlights": ("duller in highlights", "brighter in highlights"),
    "shadows": ("deeper in shadows", "paler in shadows"),
    "contrast": ("lower in contrast", "higher in contrast"),
    "saturation": ("grayer", "more colorful"),
    "warmth": ("bluer", "warmer in color"),
    "tint": ("more purple", "greener"),
    "center": ("darker in the middle", "brighter in the middle"),
    "detail": ("smoother", "busier"),
    "sharpness": ("blurrier", "sharper or noisier"),
    "plain": ("poorer in plain areas", "richer in plain areas"),
    "upright": ("richer in level edges", "richer in upright edges"),
}
_FAINT = 0.002  # keeps the ratios of a flat image steady


def measure(images: np.ndarray) -> dict[str, np.ndarray]:
    """Of uint8 RGB images, [batch, height, width, 3]."""
    red, green, blue = np.moveaxis(images.astype(np.float32) / 255, 3, 0)
    gray, area = (red + green + blue) / 3, (1, 2)
    padded = np.pad(gray, [(0, 0), (1, 1), (1, 1)], "edge")
    down, across = np.diff(padded, axis=1)[:, :, 1:-1], np.diff(padded, axis=2)[:, 1:-1]
    slope = np.abs(down[:, 1:]) + np.abs(across[:, :, 1:])
    bend = np.abs(np.diff(down, axis=1) + np.diff(across, axis=2))
    middle = (slice(each // 4, each - each // 4) for each in gray.shape[1:])
    shadows, highlights = np.quantile(gray, (0.02, 0.98), area)
    spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return {
        "brightness": gray.mean(area),
        "highlights": highlights,
        "shadows": shadows,
        "contrast": gray.std(area),
        "saturation": spread.mean(area),
        "warmth": (red - blue).mean(area),
        "tint": (green - (red + blue) / 2).mean(area),
        "center": gray[:, *middle].mean(area) - gray.mean(area),
        "detail": slope.mean(area),
        "sharpness": bend.mean(area) / (slope.mean(area) + _FAINT),
        "plain": (slope < 0.01).mean(area),
        "upright": np.abs(across[:, :, 1:]).mean(area) / (slope.mean(area) + _FAINT),
    }
