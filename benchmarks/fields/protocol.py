"""A target image is fresh if the MD5 of its file begins with 0 to 4. The others are the field."""

import hashlib
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from components.data.decoding.images import Preprocessing, load_image
from components.data.store import Dataset
from components.data.teacher import Teacher
from components.features import hub
from export.inference import Classifier
from models.spec import Prefix


def split(pair: Path, field: Path) -> tuple[dict[str, Path], list[Path]]:
    """Writes the field as a flat folder. Returns its originals by their new names, and the fresh images."""
    names = {hashlib.md5(x.read_bytes()).hexdigest() + x.suffix: x for x in sorted(pair.glob("target/*/*"))}
    own = {name: file for name, file in names.items() if name[0] not in "01234"}
    field.mkdir(parents=True, exist_ok=True)
    for name in (name for name in own if not (field / name).exists()):
        shutil.copyfile(own[name], field / name)
    return own, [file for name, file in names.items() if name not in own]


def embedded(
    teacher: Teacher, data: Dataset, files: Sequence[Path], threads: int | None, key: str
) -> np.ndarray:
    from export.onnx_model import write_onnx
    from models.build import build_prefix

    size = teacher.members[key].size
    with tempfile.TemporaryDirectory() as scratch:
        model = build_prefix(Prefix.whole(hub.recorded(teacher)[key], size))
        write_onnx(model, path := Path(scratch, "network.onnx"))
        network, steps = Classifier(path, threads), Preprocessing.from_dict(data.at(size).preprocessing)
    return np.concatenate([network(steps.center(load_image(file, steps))[None]) for file in files])
