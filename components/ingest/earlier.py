"""One domain of the ingest that an update continues."""

import collections
import dataclasses
from collections.abc import Collection, Iterable

import numpy as np

from components.data.classes import class_key
from components.data.store import NO_LABEL, Dataset
from components.ingest import decoding
from components.ingest.decoding import Decoded, Image
from components.ingest.storing import Storing

FACTS = "decoded.npz"  # of every file that was decoded, by domain; without it, an update decodes them all
GONE = " (gone)"  # ends the path of an image that only the run still has


class Earlier:
    """Its images are known by their pixels, so they may have been moved, renamed or removed."""

    def __init__(self, data: Dataset, domain: str) -> None:
        self.folder, self._data, self._domain = data.folder / domain, data, domain
        self.splits, self._ids = np.load(self.folder / "splits.npy"), data.ids(domain).tolist()
        self.groups, self.arrivals = data.groups(domain), data.arrivals(domain)
        self._facts = np.zeros(0, decoding.FACTS)
        if (data.folder / FACTS).exists():
            with np.load(data.folder / FACTS) as facts:
                self._facts = facts[domain][np.isin(facts[domain]["id"], self._ids)]
        self._files = {file: index for index, file in enumerate(self._facts["file"].tolist())}

    def image(self, file: bytes) -> Image | None:
        """What decoding the file with this digest gave. Its pixels are stored already."""
        if file not in self._files:
            return None
        facts = self._facts[self._files[file]]
        return Image(b"", (0, 0), facts.item()[: decoding.OF_IMAGE], [])

    def origins(self, facts: np.ndarray) -> np.ndarray:
        """The row that each image had, or -1. Those that are stored alike come in the same order."""
        rows, found = collections.defaultdict(list), {}
        for row, known_as in reversed(list(enumerate(self._ids))):
            rows[known_as].append(row)
        for own, fitted in facts[np.argsort(facts["hash"], kind="stable")][["id", "fitted"]].tolist():
            if own not in found:
                found[own] = (rows.get(own) or rows.get(fitted) or [-1]).pop()
        return np.array([found[each] for each in facts["id"].tolist()], np.int64)

    def completed(self, decoded: Decoded, named: Collection[bytes], wanted: Collection[str] = ()) -> Decoded:
        """With the images that the data no longer holds, and the labels that it no longer gives.

        The images that tables have `named` get their labels from those. With `wanted` classes, the images of
        others stay out.
        """
        origins = self.origins(decoded.facts)
        gone = np.setdiff1d(np.arange(len(self._ids)), origins)
        labels, keys = np.load(self.folder / "scoring_labels.npy"), set(map(class_key, wanted))
        if wanted:
            gone = gone[
                np.isin(labels[gone], [at for at, x in enumerate(self._data.classes) if class_key(x) in keys])
            ]
        decoded = _with_gone(decoded, self._data, self._domain, gone)
        facts, origins = decoded.facts, np.concatenate([origins, gone])
        names = {name: at for at, name in enumerate(decoded.labels)}
        unlabeled = ~np.isin(facts["id"], facts["id"][facts["label"] != NO_LABEL])
        for index in np.flatnonzero(unlabeled & (origins >= 0) & (labels[origins] != NO_LABEL)):
            if not any(facts[name][index] in named for name in decoding.NAMES):
                facts["label"][index] = names.setdefault(
                    self._data.classes[labels[origins[index]]], len(names)
                )
        return dataclasses.replace(decoded, labels=list(names))


def with_stored(
    decoded: Decoded, others: Iterable[Dataset], named: Collection[bytes], storing: Storing
) -> Decoded:
    """With the target's images that tables have `named`, and that only other versions still hold."""
    for data in others if named else ():
        ids, first = data.ids("target"), len(decoded.facts)
        rows = np.flatnonzero(np.isin(ids, list(named)) & ~np.isin(ids, decoded.facts["id"]))
        decoded, images = _with_gone(decoded, data, "target", rows), data.largest.everything("target")
        with decoded.pixels.open("ab") as file:
            for at, row in enumerate(rows, first):
                start = file.tell()
                decoded.facts["bytes"][at] = start, start + file.write(storing.again(images.take(row)))
    return decoded


def _with_gone(decoded: Decoded, data: Dataset, domain: str, rows: np.ndarray) -> Decoded:
    """With these rows of another version, whose files are gone."""
    facts, paths = np.zeros(len(rows), decoding.FACTS), data.paths(domain)
    facts["id"] = facts["hash"] = facts["held"] = facts["shown"] = data.ids(domain)[rows]
    facts["kind"], facts["label"], facts["group"] = decoding.NO_KIND, NO_LABEL, decoding.NO_GROUP
    return dataclasses.replace(
        decoded,
        facts=np.concatenate([decoded.facts, facts]),
        paths=decoded.paths + [paths[row].removesuffix(GONE) + GONE for row in rows],
        gone=decoded.gone + len(rows),
    )
