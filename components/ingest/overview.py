"""Shows what was ingested: a table for the terminal and a contact sheet."""

import collections
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from components.core.files import plain
from components.core.records import Ingested
from components.core.sizes import spelled
from components.core.text import printable
from components.data.store import DOMAINS, NO_LABEL, SPLITS, Dataset, ranks

_MOST_ROWS, _MOST_SKIPPED, _NAME_WIDTH = 20, 5, 28
_COLUMNS, _ROWS, _TILE, _GAP, _LINE = 10, 3, 96, 8, 18


def table(summary: Ingested, in_full: bool) -> str:
    """Counts by class and split, the skipped files and the picks; or only what nobody should miss of that."""
    lines = [*(_counts(summary) if in_full else ()), *_skipped(summary)]
    values = {
        "image_size": spelled(summary.preprocessing["size"]),
        "pretrained": "none",
        **plain(summary.picks),
    }
    for name, reason in summary.pick_reasons.items():
        if in_full or name == "pretrained":
            lines.append(f"picked {name}={json.dumps(values[name]).strip(chr(34))}: {reason}")
    return "\n".join(map(printable, lines))


def line(summary: Ingested) -> str:
    counts = {x: sum(getattr(summary[x], split) for split in (*SPLITS, "unlabeled")) for x in DOMAINS}
    domains = (f"{x}: {counts[x]:,} images, {summary[x].labeled:,} labels" for x in DOMAINS)
    return "; ".join([f"{len(summary.classes):,} classes", *domains])


def _counts(summary: Ingested) -> Iterator[str]:
    classes, domains = summary.classes, [summary[domain] for domain in DOMAINS]

    def row(title: str, cells: list[Any], width: int = 11) -> str:
        return f"{title[:_NAME_WIDTH]:<{_NAME_WIDTH}}" + "".join(f"{cell:>{width}}" for cell in cells)

    yield row("", list(DOMAINS), 33)
    yield row("class", [*SPLITS, *SPLITS])
    for name in classes[:_MOST_ROWS]:
        yield row(
            name, [each.per_class.get(name, {}).get(split, "-") for each in domains for split in SPLITS]
        )
    if len(classes) > _MOST_ROWS:
        yield f"and {len(classes) - _MOST_ROWS} more classes"
    yield row("all classes", [getattr(each, split) for each in domains for split in SPLITS])
    yield row("unlabeled", [each.unlabeled for each in domains], 33)
    yield row("duplicates", [each.duplicates for each in domains], 33)
    yield row("skipped", [len(each.skipped) for each in domains], 33)
    yield row("labels the run may use", [each.labeled for each in domains], 33)


def _skipped(summary: Ingested) -> Iterator[str]:
    for domain in DOMAINS:
        paths = collections.defaultdict(list)
        for each in summary[domain].skipped:
            paths[each["reason"]].append(each["path"])
        for reason, (first, *others) in list(paths.items())[:_MOST_SKIPPED]:
            yield f"skipped {first}{f' and {len(others)} more' if others else ''}: {reason}"


def contact_sheet(data: Dataset) -> Image.Image:
    """Training images of both domains at the network's size, enlarged without smoothing."""
    step_x, step_y = _TILE + _GAP, _TILE + _LINE + _GAP
    shown = {}
    for domain in DOMAINS:
        train = data.scoring_subset(domain, "train")
        shown[domain] = train[np.lexsort((train.labels, ranks(train.labels)))[: _COLUMNS * _ROWS]]
    heights = {domain: 2 * _LINE + -(-len(each) // _COLUMNS) * step_y for domain, each in shown.items()}
    sheet = Image.new("RGB", (_GAP + _COLUMNS * step_x, sum(heights.values())), "#e8e8e8")
    draw, top = ImageDraw.Draw(sheet), 0
    heading, caption = ImageFont.load_default(16), ImageFont.load_default(12)
    for domain, subset in shown.items():
        draw.text((_GAP, top + _GAP), f"{domain}, {spelled(data.image_size)} px", "black", heading)
        for index, image in enumerate(subset.take(size=data.image_size)):
            x, y = _GAP + index % _COLUMNS * step_x, top + 2 * _LINE + index // _COLUMNS * step_y
            method = Image.Resampling.NEAREST if max(image.shape) <= _TILE else Image.Resampling.BILINEAR
            sheet.paste(ImageOps.contain(Image.fromarray(image), (_TILE, _TILE), method), (x, y))
            name = (
                "" if subset.labels[index] == NO_LABEL else printable(data.classes[subset.labels[index]])[:30]
            )
            while draw.textlength(name, caption) > _TILE:
                name = name[:-1]
            draw.text((x, y + _TILE + 2), name, "black", caption)
        top += heights[domain]
    return sheet
