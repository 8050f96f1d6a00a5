"""Chooses a committee of pretrained networks, embeds both domains, and writes the target's soft labels."""

import dataclasses
import math
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from components.core.errors import InputError
from components.core.files import copy_tree, link_or_copy
from components.core.records import Member, Taught
from components.core.shared_options import PretrainedOptions
from components.core.sizes import scaled, side_of
from components.core.stage import Context, Parent
from components.core.text import some
from components.data.store import DOMAINS
from components.data.teacher import SOFT_LABELS, TEXTS, Teacher
from components.features import committee, fitness, hub
from components.features.committee import TUNED
from components.features.features import Features
from components.labeling import labeling
from components.labeling.task import Task, training_images
from components.teach import TeachOptions, descriptions, embedding, joining, tuning
from models import backbones
from models.backbones import Backbone
from models.build import build_prefix, release
from models.spec import Prefix

Networks = Mapping[str, Backbone]

_CHECKED_SIZE = 56  # px
_UNSHOWN = "No image shows"
_MOST_UNFAMILIAR = 12  # images, for the report
_MOST_NAMES = 1000  # each takes as long as an image
_TIMED_IMAGES = 8  # of each domain
_SHARE = 0.25  # of the time that is left, for a member that is not the last
_SHRUNK = 0.6  # of its size, the least at which DINOv2 is still the best backbone
_TUNING_SECONDS = 30  # the least that are of use


def run(context: Context) -> str:
    started = time.monotonic()
    summary = _continued(context, context.parent) if context.parent else _teach(context)
    context.go_on_alone()
    replace(summary, seconds=time.monotonic() - started).write(context.folder)
    shutil.rmtree(context.folder / embedding.SCRATCH, ignore_errors=True)
    return ", ".join(
        Path(summary.networks.get(x, {"name": "a tuned one"})["name"]).name for x in summary.committee
    )


def _teach(context: Context) -> Taught:
    options = context.settings[PretrainedOptions]
    networks = hub.fetch_all(options.networks)
    for network in (each for key, each in networks.items() if key in context.outside and options.named):
        with hub.usable(network.key, network.name):
            build_prefix(Prefix.whole(network, network.sizes(_CHECKED_SIZE)[-1]))
            network.refuse_unread()
        release()
    summary = Taught(committee=_embed_all(context, {key: networks[key] for key in options.committee}))
    context.go_on_alone()
    # A teacher for which there was no time would be too costly for a backbone as well.
    used = [key for key in networks if key in summary.committee or key not in options.committee]
    summary.networks = {key: hub.record(networks[key]) for key in used}
    summary.descriptions = descriptions.read(options.class_descriptions)
    _name_classes(context, summary, networks)
    _measure_fitness(context, summary, networks)
    if len(summary.committee) > 1 and context.settings[TeachOptions].fine_tune:
        summary.committee |= _tuned(context, _saved(context, summary), networks)
    return _label(context, summary)


def _continued(context: Context, parent: Parent) -> Taught:
    """The same committee embeds the images that are new, and labels the whole target again."""
    earlier = Teacher(parent["teach"])
    if not earlier.summary.used:
        return earlier.summary
    networks = hub.recorded(earlier)
    summary = replace(earlier.summary, committee=committee.continued(parent))
    for key in (key for key in summary.committee if key != TUNED):
        features = embedding.features(context, networks[key], member := summary.committee[key])
        for domain in DOMAINS:
            embedding.write(context, key, member, domain, features)
    context.go_on_alone()
    for own in filter(Path.is_dir, earlier.folder.iterdir()):
        copy_tree(own, context.folder / own.name, link_or_copy)
    if TUNED in summary.committee:
        _embed_tuned(context, summary.committee[TUNED])
    _name_classes(context, summary, networks)
    return _label(context, summary)


def _embed_all(context: Context, networks: Networks) -> dict[str, Member]:
    """The cheapest comes first, and sees every image. Next comes the costliest, which knows most."""
    usual = committee.usual(networks, context.data, context.settings[TeachOptions].int8)
    cheapest, *others = sorted(usual, key=lambda key: committee.work(networks[key], usual[key]))
    reader = context.settings[PretrainedOptions].class_descriptions and committee.reader(networks, usual)
    members = {}
    for key in (cheapest, *reversed(others)):
        if key not in (cheapest, reader) and not context.has_time(key):
            continue
        network, member = networks[key], usual[key]
        with hub.usable(key, network.name):
            features = embedding.features(context, network, member)
            member = dataclasses.replace(member, int8=features.in_int8)
        members[key] = (
            member if key == cheapest else _in_time(context, key, member, features, key == others[0])
        )
        if members[key].size != member.size:
            features = embedding.features(context, network, members[key])
        for domain in DOMAINS:
            embedding.write(context, key, members[key], domain, features)
        del features
    return {key: members[key] for key in usual if key in members}


def _in_time(context: Context, key: str, member: Member, features: Features, last: bool) -> Member:
    """Only a member that sees every image can be the model, so the `last` gives up pixels before images."""
    if not (deadline := context.deadline):
        return member

    def most() -> int:
        started = time.monotonic()
        timed = sum(len(features.take(context.data.subset(x, "train")[-_TIMED_IMAGES:])) for x in DOMAINS)
        return int(deadline.part(1 if last else _SHARE).seconds * timed / (time.monotonic() - started))

    count, every = context.clocked(f"pace/{key}_images.json", most), committee.count(context.data)
    if count >= min(every, member.most or every):
        return member
    if last and not member.most and (share := math.sqrt(max(0, count) / every)) >= _SHRUNK:
        smaller = scaled(member.size, int(share * side_of(member.size)))
        return dataclasses.replace(member, size=committee.sizes_of(features.prefix.backbone, smaller)[-1])
    return dataclasses.replace(member, most=max(count, committee.fewest(context.data) // 2))


def _name_classes(context: Context, summary: Taught, networks: Networks) -> None:
    """Also writes the embeddings of their names, if a member reads text."""
    data, words = context.data, summary.descriptions
    source, target = training_images(data)
    classes = [data.classes[label] for label in np.union1d(source.labels, target.labeled.labels)]
    if len(classes) < 2:
        raise InputError(f"The training images show only the class {classes[0]!r}. Give some of another.")
    summary.reader = (
        committee.reader(networks, summary.committee) if words or len(classes) <= _MOST_NAMES else None
    )
    # Classes that --target_classes has left out are not to come back by their descriptions.
    adds = summary.reader and not context.settings.flags["target_classes"]
    summary.described = descriptions.without_images(words, classes, data.classes) if adds else []
    summary.classes = classes + summary.described
    summary.labels = {"source": len(source), "target": len(target.labeled)}
    if summary.reader:
        prompts = descriptions.prompts(words, summary.classes)
        np.save(context.folder / TEXTS, networks[summary.reader].embed_texts(prompts))


def _measure_fitness(context: Context, summary: Taught, networks: Networks) -> None:
    """Under `auto`, ingest has measured it. A named network is used in any case, but may be warned of."""
    summary.cross_validation = context.data.summary.fitness
    if summary.cross_validation:
        return
    teacher = _saved(context, summary)
    key = next(filter(teacher.saw_all, teacher.members))
    embeddings = teacher.embeddings(key)["source"]
    if found := fitness.measure(context.data.subset("source", "train").labeled, lambda x: embeddings[x.rows]):
        name = networks[key].name
        doubt = f"{name} does not seem to know such images: {found}. --pretrained=none may do better."
        summary.cross_validation = dataclasses.asdict(found)
        summary.warnings += [doubt] * (not found.suits)


def _tuned(context: Context, teacher: Teacher, networks: Networks) -> dict[str, Member]:
    """Its entry in the committee, if it joins."""
    data, network = context.data, committee.tunable(networks, context.data)
    if not network or not context.has_time(TUNED, _TUNING_SECONDS):
        return {}
    member = Member(committee.tuned_size(network, data), network.depth)

    def tune() -> dict[str, np.ndarray]:
        task = tuning.fine_tuned(network, context)
        for domain in DOMAINS:
            tuning.write(network, task, data.subset(domain, "train"), context.folder / f"{TUNED}_{domain}")
        _embed_tuned(context, member)
        return teacher.embeddings(TUNED)

    held_out = committee.held_out(data).relabeled(data.classes, tuple(teacher.summary.classes))
    with threadpool_limits(1):
        if joining.joined(Task.of(data, teacher), held_out, tune):
            return {TUNED: member}
    for domain in DOMAINS:
        shutil.rmtree(context.folder / f"{TUNED}_{domain}", ignore_errors=True)
        teacher.path(TUNED, domain).unlink(missing_ok=True)
    return {}


def _embed_tuned(context: Context, member: Member) -> None:
    for domain in DOMAINS:
        network = backbones.load(context.folder / f"{TUNED}_{domain}", "the tuned network")
        embedding.write(context, TUNED, member, domain, embedding.features(context, network, member))


def _label(context: Context, summary: Taught) -> Taught:
    warnings = [each for each in summary.warnings if not each.startswith(_UNSHOWN)]
    if summary.described:
        warnings.append(f"{_UNSHOWN} {some(summary.described, repr)}, so only words taught the model.")
    task = Task.of(context.data, _saved(context, summary))
    found = labeling.write(context.folder / SOFT_LABELS, task)
    with threadpool_limits(1):
        unfamiliar = found.anchors[np.argsort(-found.distances, kind="stable")[:_MOST_UNFAMILIAR]]
        signs = {"agreement": labeling.agreement(task)}
    return replace(summary, signs=signs, unfamiliar=unfamiliar.rows.tolist(), warnings=warnings)


def _saved(context: Context, summary: Taught) -> Teacher:
    """What there is so far."""
    summary.write(context.folder)
    return Teacher(context.folder)
