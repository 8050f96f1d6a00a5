"""Embeds both domains and writes the target's soft labels, or says why the run trains from scratch."""

import dataclasses
import shutil
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from components.core import console
from components.core.errors import InputError, Unavailable
from components.core.files import file_digest, link_or_copy, write_json, write_rows
from components.core.runtime import thread_count
from components.core.shared_options import PretrainedOptions, RuntimeOptions, TimeOptions
from components.core.stage import Context
from components.data import probes
from components.data.store import DOMAINS, Dataset, Subset
from components.data.teacher import SOFT_LABELS, Teacher, embedding, repays_int8
from components.features import hub, labeling
from components.features.cache import Cache
from components.features.features import Features
from components.teach import TeachOptions, fitness
from components.training.forecasts import SMALLEST_TEACHER
from models import backbones
from models.backbones.backbone import WEIGHTS, Backbone
from models.build import build_prefix

_CHUNK = 32  # images between saves
_OLD_CHUNK = 512
_LABELING_SECONDS = 8
_CHECKED_SIZE = 56  # px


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


def _offline(context: Context) -> dict[str, Any]:
    name = context.settings[PretrainedOptions].networks["pretrained"]
    return _unused(
        f"The pretrained network {name} cannot be downloaded, so the model is trained from scratch, "
        "which does far worse on photographs. Repeat the command with a connection, or give --pretrained a "
        "folder."
    )


def _unused(warning: str) -> dict[str, Any]:
    return {"used": False, "labels": dict.fromkeys(DOMAINS, 0), "warnings": [warning]}


def _begin(context: Context) -> tuple[Features, dict[str, Any]]:
    """Copies the networks into the run, which then needs neither the hub nor its cache."""
    data, networks, facts, warnings = context.data, {}, {}, []
    options = context.settings[PretrainedOptions]
    for key, name in (options.networks | options.small_backbones).items():
        if context.outside.get(key) == Unavailable.MARK:
            warnings.append(f"{name} cannot be downloaded, so the model cannot stand on it.")
            continue
        found, folder = hub.fetch(key, name), context.folder / key
        folder.mkdir(exist_ok=True)
        for file in hub.FILES:
            if (found.folder / file).exists():
                shutil.copyfile(found.folder / file, folder / file)
        networks[key] = backbones.load(folder, name)
        facts[key] = {"name": name, "license": hub.license_of(found), "sha256": file_digest(folder / WEIGHTS)}
        if key in options.networks:
            _check_builds(key, networks[key])
    teacher = networks["pretrained"]
    int8 = context.settings[TeachOptions].int8 and teacher.quantizes and repays_int8(data)
    features = _features(context, teacher, teacher.sizes(max(data.sizes))[-1], int8)
    if context.settings[TimeOptions].max_minutes is not None:
        size = context.clocked("size.json", lambda: _affordable_size(context, features))
        features = features if size == features.prefix.size else _features(context, teacher, size, int8)
    summary = {"used": True, "networks": facts, "size": features.prefix.size, "int8": features.in_int8}
    return features, summary | _known(data) | {"warnings": warnings}


def _features(context: Context, network: Backbone, size: int, int8: bool) -> Features:
    threads = thread_count(context.settings[RuntimeOptions])
    return Features(embedding(network, size), context.data, Cache(context.folder / "scratch"), threads, int8)


def _affordable_size(context: Context, largest: Features) -> int:
    """The work grows with an image's area."""
    data, full = context.data, largest.prefix.size
    seconds = sum(len(data.everything(domain)) for domain in DOMAINS) * largest.seconds_an_image()
    sizes = [size for size in largest.prefix.backbone.sizes(full) if size >= SMALLEST_TEACHER]
    left = context.allowance.seconds - _LABELING_SECONDS
    return max((size for size in sizes if seconds * (size / full) ** 2 <= left), default=sizes[0])


def _known(data: Dataset) -> dict[str, Any]:
    source, target = labeling.training_images(data)
    classes = [data.classes[label] for label in np.union1d(source.labels, target.labeled.labels)]
    if len(classes) < 2:
        raise InputError(f"The training images show only the class {classes[0]!r}. Give some of another.")
    return {"classes": classes, "labels": {"source": len(source), "target": len(target.labeled)}}


def _check_builds(flag: str, network: Backbone) -> None:
    try:
        build_prefix(embedding(network, network.sizes(_CHECKED_SIZE)[-1]))
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"--{flag}={network.name} cannot be used: its weights do not match its configuration ({error!r})."
        ) from None


def _teach(context: Context) -> dict[str, Any]:
    data, folder = context.data, context.folder
    features, summary = _begin(context)
    name = features.prefix.backbone.name
    console.say(f"teach: {name} at {summary['size']} px{', training images in INT8' * features.in_int8}")
    if sample := probes.sample(data.subset("source", "train").labeled, fitness.MOST_IMAGES):
        embeddings = np.concatenate(list(_embedded(features, sample, "trying it on the source")))
        with threadpool_limits(1):
            measured = fitness.measure(sample, embeddings)
        summary["cross_validation"] = dataclasses.asdict(measured)
        if (objection := measured.objection) and not _wins_appeal(data, features):
            found = f"{name} does not seem to know such images: {objection}."
            if not context.settings[PretrainedOptions].named:
                for flag in summary["networks"]:
                    shutil.rmtree(folder / flag)
                return _unused(f"{found} The model is trained from scratch; --pretrained={name} overrules.")
            summary["warnings"].append(f"{found} --pretrained=none may do better.")

    for domain in DOMAINS:
        everything, path = data.everything(domain), folder / f"{domain}_embeddings.npy"
        write_rows(path, len(everything), _embedded(features, everything, f"embedding the {domain}"))
    _label(context, summary["classes"])
    return summary


def _wins_appeal(data: Dataset, features: Features) -> bool:
    """A source of tiny or odd images says little of a target whose own labels can be asked."""
    labeled = data.subset("target", "train").labeled
    if len(labeled) < probes.ENOUGH_TO_APPEAL or not (sample := probes.sample(labeled, fitness.MOST_IMAGES)):
        return False
    embeddings = np.concatenate(list(_embedded(features, sample, "trying it on the target")))
    with threadpool_limits(1):
        return fitness.measure(sample, embeddings).will_do_with_labels


def _continued(context: Context, earlier: Teacher) -> dict[str, Any]:
    """Embeds only the images that are new, and labels the whole target again."""
    if not earlier.summary["used"]:
        return earlier.summary
    data = context.data
    for flag in earlier.backbones:
        shutil.copytree(
            earlier.folder / flag, context.folder / flag, copy_function=link_or_copy, dirs_exist_ok=True
        )
    features = _features(context, earlier.prefix.backbone, earlier.prefix.size, earlier.int8)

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
                    chunk[new] = features.take(everything[part][new]).reshape(new.sum(), -1)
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
    labeling.write(context.folder / SOFT_LABELS, context.data, Teacher(context.folder).embeddings(), classes)


def _embedded(features: Features, subset: Subset, title: str) -> Iterator[np.ndarray]:
    with console.progress(title, len(subset), " images") as bar:
        for start in range(0, len(subset), _CHUNK):
            chunk = features.take(subset[start : start + _CHUNK])
            bar.update(len(chunk))
            yield chunk.reshape(len(chunk), -1)
