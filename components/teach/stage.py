"""Embeds both domains and writes the target's soft labels, or says why the run trains from scratch."""

import dataclasses
import functools
import shutil
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from components.core import console
from components.core.errors import InputError, Unavailable
from components.core.files import file_digest, link_or_copy, write_json, write_rows
from components.core.runtime import thread_count
from components.core.shared_options import PretrainedOptions, RuntimeOptions, TimeOptions
from components.core.stage import Context, Estimate
from components.data import probes
from components.data.maps import Cache, Maps
from components.data.store import DOMAINS, Dataset, Subset
from components.data.teacher import Teacher, repays_int8
from components.teach import TeachOptions, fitness, hub, labeling
from components.training.forecasts import SMALLEST_TEACHER
from models.pretrained.network import WEIGHTS, Pretrained, Stem

_CHUNK = 32  # images between saves
_OLD_CHUNK = 512
_LABELING_SECONDS = 8


def run(context: Context) -> None:
    started = time.monotonic()
    if context.parent:
        summary = _continued(context, Teacher(context.parent / "teach"))
    else:
        summary = _offline(context) if context.outside["pretrained"] == Unavailable.MARK else _teach(context)
    write_json(context.folder / "summary.json", summary | {"seconds": time.monotonic() - started})
    shutil.rmtree(context.folder / "scratch", ignore_errors=True)
    for warning in summary["warnings"]:
        console.warn(warning)


def estimate(context: Context) -> Estimate:
    """Leaves the networks and a summary without labels, for the later stages to rehearse with."""
    if context.outside["pretrained"] == Unavailable.MARK:
        return Estimate(0, note=_offline(context)["warnings"][0])
    started = time.perf_counter()
    maps, summary = _begin(context)
    write_json(context.folder / "summary.json", summary)
    count, pace = sum(len(context.data.everything(domain)) for domain in DOMAINS), summary["seconds_an_image"]
    note = f"{count:,} images of {1000 * pace:.0f} ms through {maps.stem.network.name}, if it suits them"
    seconds = time.perf_counter() - started + count * pace
    return Estimate(seconds, psutil.Process().memory_info().rss, note, stands_in=True)


def _offline(context: Context) -> dict[str, Any]:
    names = " and ".join(context.settings[PretrainedOptions].networks.values())
    return _unused(
        f"The pretrained networks ({names}) cannot be downloaded, so the model is trained from scratch, "
        "which does far worse on photographs. Repeat the command with a connection, or give --pretrained a "
        "folder."
    )


def _unused(warning: str) -> dict[str, Any]:
    return {"used": False, "labels": dict.fromkeys(DOMAINS, 0), "warnings": [warning]}


def _begin(context: Context) -> tuple[Maps, dict[str, Any]]:
    """Copies the networks into the run, which then needs neither the hub nor its cache."""
    data, networks, facts, warnings = context.data, {}, {}, []
    for flag, name in context.settings[PretrainedOptions].networks.items():
        if context.outside[flag] == Unavailable.MARK:
            warnings.append(f"{name} cannot be downloaded, so only the slower teacher can serve as a stem.")
            continue
        found, folder = hub.fetch(flag, name), context.folder / flag
        folder.mkdir(exist_ok=True)
        for file in hub.FILES:
            if (found.folder / file).exists():
                shutil.copyfile(found.folder / file, folder / file)
        networks[flag] = network = Pretrained(folder, name)
        facts[flag] = {
            "name": name,
            "license": hub.license_of(found),
            "sha256": file_digest(folder / WEIGHTS),
        }
        _check_builds(flag, network, min(data.sizes))
    teacher = networks["pretrained"]
    int8 = context.settings[TeachOptions].int8 and teacher.family == "transformer" and repays_int8(data)
    maps = _maps(context, teacher, data.teacher_size, int8)
    if context.settings[TimeOptions].max_minutes is not None:
        size = context.clocked("size.json", lambda: _affordable_size(context, maps))
        maps = maps if size == maps.stem.size else _maps(context, teacher, size, int8)
    summary = {"used": True, "networks": facts, "size": maps.stem.size, "int8": maps.in_int8, **_known(data)}
    return maps, summary | {"seconds_an_image": maps.seconds_an_image(), "warnings": warnings}


def _maps(context: Context, network: Pretrained, size: int, int8: bool) -> Maps:
    stem, threads = (
        Stem(network, network.depth, size, pooled=True),
        thread_count(context.settings[RuntimeOptions]),
    )
    return Maps(stem, context.data, Cache(context.folder / "scratch"), threads, int8)


def _affordable_size(context: Context, largest: Maps) -> int:
    """The work grows with an image's area."""
    data, full = context.data, largest.stem.size
    seconds = sum(len(data.everything(domain)) for domain in DOMAINS) * largest.seconds_an_image()
    sizes = [size for size in data.sizes if SMALLEST_TEACHER <= size <= full]
    left = context.allowance.seconds - _LABELING_SECONDS
    return max((size for size in sizes if seconds * (size / full) ** 2 <= left), default=sizes[0])


def _known(data: Dataset) -> dict[str, Any]:
    source, target = _training_images(data)
    classes = [data.classes[label] for label in np.union1d(source.labels, target.labeled.labels)]
    if len(classes) < 2:
        raise InputError(f"The training images show only the class {classes[0]!r}. Give some of another.")
    return {"classes": classes, "labels": {"source": len(source), "target": len(target.labeled)}}


def _check_builds(flag: str, network: Pretrained, size: int) -> None:
    try:
        Stem(network, network.depth, size, pooled=True).model()
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"--{flag}={network.name} cannot be used: its weights do not match its configuration ({error!r})."
        ) from None


def _training_images(data: Dataset) -> tuple[Subset, Subset]:
    source, target = data.subset("source", "train").labeled, data.subset("target", "train")
    own_classes = data.classes_differ and len(np.unique(target.labeled.labels)) > 1
    return source[:0] if own_classes else source, target


def _teach(context: Context) -> dict[str, Any]:
    data, folder = context.data, context.folder
    maps, summary = _begin(context)
    name = maps.stem.network.name
    console.say(f"teach: {maps.stem}{', training images in INT8' * maps.in_int8}")
    if sample := probes.sample(data.subset("source", "train").labeled, fitness.MOST_IMAGES):
        embeddings = np.concatenate(list(_embedded(maps, sample, "trying it on the source")))
        with threadpool_limits(1):
            measured = fitness.measure(sample, embeddings)
        summary["cross_validation"] = dataclasses.asdict(measured)
        if objection := measured.objection:
            found = f"{name} does not seem to know such images: {objection}."
            if not context.settings[PretrainedOptions].named:
                for flag in summary["networks"]:
                    shutil.rmtree(folder / flag)
                return _unused(f"{found} The model is trained from scratch; --pretrained={name} overrules.")
            summary["warnings"].append(f"{found} --pretrained=none may do better.")

    for domain in DOMAINS:
        everything, path = data.everything(domain), folder / f"{domain}_embeddings.npy"
        write_rows(path, len(everything), _embedded(maps, everything, f"embedding the {domain}"))
    _label(context, summary["classes"])
    return summary


def _continued(context: Context, earlier: Teacher) -> dict[str, Any]:
    """Embeds only the images that are new, and labels the whole target again."""
    if not earlier.summary["used"]:
        return earlier.summary
    data = context.data
    for flag in earlier.networks:
        shutil.copytree(
            earlier.folder / flag, context.folder / flag, copy_function=link_or_copy, dirs_exist_ok=True
        )
    maps = functools.cache(lambda: _maps(context, earlier.stem.network, earlier.stem.size, earlier.int8))

    def rows(domain: str, stored: np.ndarray) -> Iterator[np.ndarray]:
        origins, everything = data.origins(domain), data.everything(domain)
        if earlier.int8:  # an image that a label file has moved out of training needs its exact embedding
            rounded = np.isin(
                origins, Dataset(earlier.folder.with_name("ingest")).subset(domain, "train").rows
            )
            rounded[data.subset(domain, "train").rows] = False
            origins = np.where(rounded, -1, origins)
        with console.progress(
            f"embedding what is new in the {domain}", int((origins < 0).sum()), " images"
        ) as bar:
            for start in range(0, len(origins), _OLD_CHUNK):
                part = slice(start, start + _OLD_CHUNK)
                chunk, new = stored[origins[part]], origins[part] < 0
                if new.any():
                    chunk[new] = maps().take(everything[part][new]).reshape(new.sum(), -1)
                    bar.update(new.sum())
                yield chunk

    for domain, stored in earlier.embeddings().items():
        write_rows(
            context.folder / f"{domain}_embeddings.npy", len(data.everything(domain)), rows(domain, stored)
        )
    summary = earlier.summary | _known(data)
    _label(context, summary["classes"])
    return summary


def _label(context: Context, classes: Sequence[str]) -> None:
    data, embeddings = context.data, Teacher(context.folder).embeddings()
    source, target = (
        dataclasses.replace(train.relabeled(data.classes, tuple(classes)), images=embeddings[train.domain])
        for train in _training_images(data)
    )
    with threadpool_limits(1):  # so that the labels do not depend on the thread count
        soft = labeling.soft_labels(source, target, len(classes))
        write_rows(context.folder / "soft_labels.npy", len(target.images), soft)


def _embedded(maps: Maps, subset: Subset, title: str) -> Iterator[np.ndarray]:
    with console.progress(title, len(subset), " images") as bar:
        for start in range(0, len(subset), _CHUNK):
            chunk = maps.take(subset[start : start + _CHUNK])
            bar.update(len(chunk))
            yield chunk.reshape(len(chunk), -1)
