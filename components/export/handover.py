"""What the people who deploy the model need beside it: a script, a test image and a model card."""

import functools
import os
import re
import shlex
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from components.core.files import plain, write_json, write_text
from components.core.records import Card
from components.core.sizes import Size, shape_of, side_of, spelled
from components.core.text import command, number, percent, size
from components.data.decoding.images import Preprocessing, load_image
from components.data.store import DOMAINS, Dataset
from components.quality.advice import TITLES
from export.inference import Classifier

_MOST_SIDE = 4000


def write(folder: Path, card: Card, data: Dataset) -> None:
    write_text(folder / "predict.py", resources.files("export").joinpath("standalone.py").read_text("utf-8"))
    _write_reference(folder, Preprocessing.from_dict(card.preprocessing))
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters.update(percent=percent, number=number, size=size, px=spelled, text=_as_text)
    template = environment.from_string(Path(__file__).with_name("model_card.md").read_text("utf-8"))
    names = {domain: Path(data.summary[domain].name).name for domain in DOMAINS}
    write_text(folder / "MODEL_CARD.md", template.render(plain(card), names=names, titles=TITLES))


def synthetic_images(count: int, size: Size) -> np.ndarray:
    """Blurs of color, from coarse to fine. An export is handed to people who may not see the data."""
    rng, grids = np.random.default_rng(0), np.geomspace(2, side_of(size), count).round().astype(int)
    small = (Image.fromarray(rng.integers(256, size=(each, each, 3), dtype=np.uint8)) for each in grids)
    return np.stack(
        [np.asarray(each.resize(shape_of(size)[::-1], Image.Resampling.BICUBIC)) for each in small]
    )


def without_paths(values: dict[str, Any]) -> dict[str, Any]:
    """Of each path in the `provenance`, only the last part stays. The rest may hold a user's name."""
    words = shlex.split(values["provenance"]["command"])
    named = [*values["provenance"]["options"].values(), *(word.partition("=")[2] for word in words)]
    paths = (Path(path) for each in named if isinstance(each, str) for path in (each, *each.split(",")))
    folders = sorted({str(x.parent) + os.sep for x in paths if x.is_absolute() and x.parent.name}, key=len)

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(each) for key, each in value.items()}
        if isinstance(value, str):
            return functools.reduce(lambda text, folder: text.replace(folder, ""), reversed(folders), value)
        return list(map(cleaned, value)) if isinstance(value, list) else value

    found = cleaned(values)
    return found | {"provenance": found["provenance"] | {"command": command("run", *cleaned(words[3:]))}}


def _write_reference(folder: Path, preprocessing: Preprocessing) -> None:
    image = folder / "reference.png"
    height, width = shape_of(preprocessing.resize)
    _weave(min(_MOST_SIDE, round(4.3 * height)), min(_MOST_SIDE, round(5.7 * width))).save(image)
    pixels = preprocessing.center(load_image(image, preprocessing))
    Image.fromarray(pixels).save(folder / "reference_input.png")
    [probabilities] = Classifier(folder / "model.onnx", threads=1)(pixels[None]).tolist()
    write_json(
        folder / "reference.json", {"probabilities": probabilities, "tolerance": 0.01, "pixel_tolerance": 10}
    )


def _weave(height: int, width: int) -> Image.Image:
    """Soft colors under a fine weave. Any resizer that antialiases removes that, and others leave moiré."""
    colors = np.random.default_rng(0).integers(64, 192, (5, 5, 3), np.uint8)
    soft = np.asarray(Image.fromarray(colors).resize((width, height), Image.Resampling.BILINEAR))
    rows, columns = (np.sin(0.8 * np.pi * np.arange(count, dtype=np.float32)) for count in (height, width))
    return Image.fromarray((soft + 64 * np.outer(rows, columns)[..., None]).astype(np.uint8))


def _as_text(name: str) -> str:
    """Markdown shows the result as it is, on one line."""
    return re.sub(r"[\\`*_\[\]<>|&#~!$@]|(?<=\w):(?=//)", r"\\\g<0>", " ".join(name.split()))
