"""A target image is fresh if the MD5 of its file begins with 0 to 4. The others are the field."""

import hashlib
import shutil
from pathlib import Path


def split(pair: Path, field: Path) -> tuple[dict[str, Path], list[Path]]:
    """Writes the field as a flat folder. Returns its originals by their new names, and the fresh images."""
    names = {hashlib.md5(x.read_bytes()).hexdigest() + x.suffix: x for x in sorted(pair.glob("target/*/*"))}
    own = {name: file for name, file in names.items() if name[0] not in "01234"}
    field.mkdir(parents=True, exist_ok=True)
    for name in (name for name in own if not (field / name).exists()):
        shutil.copyfile(own[name], field / name)
    return own, [file for name, file in names.items() if name not in own]
