"""Folders of generated pictures, large enough to count as photographs."""

import numpy as np
from PIL import Image, ImageDraw

COLORS = {"blue": (40, 60, 220), "green": (40, 200, 60), "red": (220, 50, 40)}


def write_photographs(folder, count=60, side=100):
    """A source with a folder for each class, and a flat, paler target. Returns the flags that name them."""
    rng = np.random.default_rng(0)
    for domain, paleness in (("source", 0), ("target", 0.3)):
        for index in range(count):
            name, color = list(COLORS.items())[index % 3]
            image, corner = (
                Image.fromarray(rng.integers(90, 150, (side, side, 3), np.uint8)),
                rng.uniform(0, 0.2, 2),
            )
            ImageDraw.Draw(image).ellipse([*(corner * side), *((corner + 0.8) * side)], color)
            path = folder / domain / (f"{name}/{index}.png" if domain == "source" else f"{name}-{index}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.blend(image, Image.new("RGB", image.size, "white"), paleness).save(path)
    return [f"--{domain}={folder / domain}" for domain in ("source", "target")]


def accuracy(lines):
    """Of what `predict` printed for the target, whose file names begin with their classes."""
    rows = [line.split(",") for line in lines.splitlines()[1:]]
    return np.mean([path.rpartition("/")[2].startswith(label) for path, label, _ in rows])
