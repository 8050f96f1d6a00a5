"""The labeling page, for a file or for the server."""

import contextlib
import dataclasses
import functools
import hashlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from PIL import ImageDraw

from components.data.decoding import crops
from components.data.decoding.errors import UnreadableImage
from components.data.decoding.images import Content, Preprocessing, opened
from components.data.decoding.pictures import digest, short_digest
from components.data.store import DOMAINS, Dataset
from components.data.tables import picks_table
from components.data.tables.label_rounds import NONE_OF_THESE, Row, picture_cell
from components.report import page, pictures
from export.standalone import as_cell
from pipeline.label.desk import Desk
from pipeline.label.learner import Findings

TEMPLATE = Path(__file__).with_name("picks.html")
SMALL = 160  # px
_MOST_EXAMPLES, _EXAMPLES_A_CLASS = 400, 6
_SIDES, _ALL_PIXELS = (448, 1600), 150e6  # so that a file stays small enough to send

Address = Callable[[str, int, int | None], str]  # of a domain's row, at most so large; None is for zooming


class Album:
    """The run's pictures."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self.paths = {domain: data.paths(domain) for domain in DOMAINS}
        self._ids = {domain: data.ids(domain) for domain in DOMAINS}
        self._stored = {domain: data.largest.everything(domain).images for domain in DOMAINS}

    def pixels(self, domain: str, row: int, side: int) -> np.ndarray:
        """In its own proportions, from the file if that still holds this picture, or else as it is stored.

        Unless it is to be `SMALL`, a crop has its surroundings.
        """
        steps = Preprocessing.from_dict(self._data.preprocessing_of(domain))
        whole = dataclasses.replace(
            steps, decoding=steps.decoding and dataclasses.replace(steps.decoding, jpeg_side=side)
        )
        name, box = crops.parsed(self.paths[domain][row])
        own: Content = Path(name)
        around = own
        if box:
            margin, (x, y, width, height) = (side > SMALL) * max(box[2:]), box
            left, top = max(0, x - margin), max(0, y - margin)
            wider = left, top, x + width + margin - left, y + height + margin - top
            sheet = crops.Sheet(Path(name), [box, wider])
            own, around = crops.Crop(sheet, 0), crops.Crop(sheet, 1)
        with contextlib.suppress(UnreadableImage):
            with opened(own, steps) as found:
                names = (
                    digest(found.measured or found.rgb, 0),
                    short_digest(steps.fitted(found.rgb).tobytes()),
                )
            if self._ids[domain][row] in (name.rstrip(b"\0") for name in names):
                with opened(around, whole) as found:
                    if box and margin:
                        line = 1 + int(margin) // 50
                        corners = (
                            x - left - line,
                            y - top - line,
                            x - left + width + line,
                            y - top + height + line,
                        )
                        ImageDraw.Draw(found.rgb).rectangle(corners, outline="yellow", width=line)
                    found.rgb.thumbnail((side, side))
                    return np.asarray(found.rgb)
        return self._stored[domain][row]


@dataclasses.dataclass(frozen=True)
class Page:
    desk: Desk
    table: Path
    command: str

    @functools.cached_property
    def album(self) -> Album:
        return Album(self.desk.data)

    def write(self, rows: Sequence[Row], findings: Findings) -> None:
        """The file that needs no server."""
        largest = int(np.clip((_ALL_PIXELS / max(1, len(rows))) ** 0.5, *_SIDES))

        def address(domain: str, row: int, side: int | None) -> str:
            return pictures.data_uri(self.album.pixels(domain, row, side or largest), side or largest)

        task = self.task(self.state(rows, findings, address), address, served=False)
        page.write_page(self.table.with_suffix(".html"), TEMPLATE, task=task)

    def task(self, state: dict[str, Any], address: Address, served: bool) -> dict[str, Any]:
        data, classes = self.desk.data, self.desk.classes
        labeled = data.subset("target" if data.classes_differ else "source", "train")
        shown = labeled.relabeled(data.classes, classes).labeled
        shown = shown.evenly(min(_MOST_EXAMPLES, _EXAMPLES_A_CLASS * len(classes)))
        examples: list[list[str]] = [[] for _ in classes]
        for row, label in zip(shown.rows.tolist(), shown.labels, strict=True):
            examples[label].append(address(shown.domain, row, SMALL))
        place = f"{self.desk.folder.path.name} {self.table.absolute()} {classes}"
        return {
            "key": hashlib.sha256(ascii(place).encode()).hexdigest()[:16],
            "file": self.table.name,
            "command": self.command,
            "served": served,
            "windows": sys.platform == "win32",
            "pictures": " ".join(each.hex()[:8] for each in self.desk.ids),  # to tell another run's table
            "words": {"none": NONE_OF_THESE, "fresh": picks_table.NEW_CLASS, "skipped": picks_table.SKIPPED},
            "classes": [
                {"name": name, "cell": as_cell(name, "'"), "examples": own}
                for name, own in zip(classes, examples, strict=True)
            ],
            "state": state,
        }

    def state(self, rows: Sequence[Row], findings: Findings, address: Address) -> dict[str, Any]:
        def item(domain: str, at: int, side: int | None) -> dict[str, Any]:
            return {"name": PurePath(self.album.paths[domain][at]).name, "picture": address(domain, at, side)}

        found = ((row, self.desk.place(row)) for row in rows)
        return {
            "rows": list(map(picks_table.cells, rows)),
            "items": {picture_cell(x.picture): item("target", at, None) for x, at in found if at is not None},
            "later": 0,
            "outlook": findings.outlook,
            "needed": findings.needed,
            "suspects": [
                item(x.domain, x.row, SMALL)
                | {"label": x.label, "expected": x.expected}
                | {"fingerprint": x.domain == "target" and picture_cell(self.desk.ids[x.row].hex())}
                for x in findings.suspects
            ],
        }
