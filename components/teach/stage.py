"""Chooses a committee of pretrained networks, embeds both domains, and writes the target's soft labels."""

import dataclasses
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from components.core.errors import InputError
from components.core.files import link_or_copy, write_json
from components.core.shared_options import PretrainedOptions, TimeOptions
from components.core.stage import Context
from components.core.text import some
from components.data.store import DOMAINS
from components.data.teacher import FIRST, SOFT_LABELS, TEXTS, Member, Teacher
from components.features import committee, fitness, hub
from components.features.committee import TUNED
from components.features.features import Features
from components.labeling import labeling
from components.labeling.task import Task, training_images
from components.teach import TeachOptions, descriptions, embedding, joining, tuning
from components.training import forecasts
from models import backbones
from models.backbones import Backbone
from models.build import build_prefix, release
from models.spec import Prefix

_CHECKED_SIZE = 56  # px
_UNSHOWN = "No image shows"
_MOST_UNFAMILIAR = 12  # images, for the report
_MOST_NAMES = 1000  # each takes as long as an image


def run(context: Context) -> str:
    started, earlier = time.monotonic(), Teacher(context.parent / "teach") if context.parent else None
    if not context.chief:
        _help(context, earlier)
        return ""
    if earlier:
        summary = _continued(context, earlier) if earlier.summary["used"] else earlier.summary
    else:
        summary = _teach(context)
    write_json(context.folder / "summary.json", summary | {"seconds": time.monotonic() - started})
    shutil.rmtree(context.folder / embedding.SCRATCH, ignore_errors=True)
    names = (
        Path(summary["networks"].get(key, {"name": "a tuned one"})["name"]).name
        for key in summary.get("committee", ())
    )
    return ", ".join(names)


def _help(context: Context, earlier: Teacher | None) -> None:
    """Another worker of a cluster only embeds."""
    if not earlier:
        options = context.settings[PretrainedOptions]
        _embed_all(context, hub.fetch_all({key: options.networks[key] for key in options.committee}))
    elif earlier.summary["used"]:
        _embed_new(context, earlier, hub.recorded(earlier))


def _teach(context: Context) -> dict[str, Any]:
    options = context.settings[PretrainedOptions]
    networks = hub.fetch_all(options.networks)
    for network in (each for key, each in networks.items() if key in context.outside and options.named):
        with hub.usable(network.key, network.name):
            build_prefix(Prefix.whole(network, network.sizes(_CHECKED_SIZE)[-1]))
            network.refuse_unread()
        release()
    teaching = {key: networks[key] for key in options.committee}
    members = _embed_all(context, teaching)
    summary: dict[str, Any] = {
        "used": True,
        # A teacher that the time limit ruled out would be too costly for a backbone as well.
        "networks": {
            key: hub.record(x) for key, x in networks.items() if key in members or key not in teaching
        },
        "committee": _recorded(members),
        "descriptions": descriptions.read(options.class_descriptions),
        "warnings": [],
    }
    summary |= _classes(context, summary, networks)
    summary |= _fitness(context, summary, networks)
    if len(members) > 1 and context.settings[TeachOptions].fine_tune:
        summary["committee"] |= _tuned(context, _saved(context, summary), networks)
    return _label(context, summary)


def _continued(context: Context, earlier: Teacher) -> dict[str, Any]:
    """The same committee embeds the images that are new, and labels the whole target again."""
    for own in (each for each in earlier.folder.iterdir() if each.is_dir()):
        shutil.copytree(own, context.folder / own.name, copy_function=link_or_copy, dirs_exist_ok=True)
    networks = hub.recorded(earlier)
    summary = earlier.summary | {"committee": _recorded(_embed_new(context, earlier, networks))}
    return _label(context, summary | _classes(context, summary, networks))


def _embed_new(context: Context, earlier: Teacher, networks: Mapping[str, Backbone]) -> dict[str, Member]:
    members = committee.continued(earlier.folder.parent)
    for key, member in members.items():
        for domain in DOMAINS if context.chief or key != TUNED else ():
            network = _tuned_for(context, domain) if key == TUNED else networks[key]
            embedding.write(context, key, member, domain, embedding.features(context, network, member))
    return members


def _recorded(members: Mapping[str, Member]) -> dict[str, Any]:
    return {key: dataclasses.asdict(member) for key, member in members.items()}


def _embed_all(context: Context, networks: Mapping[str, Backbone]) -> dict[str, Member]:
    members, ready = (
        committee.usual(networks, context.data, context.settings[TeachOptions].int8),
        dict[tuple[str, Member], Features](),
    )

    def affordable() -> dict[str, Any]:
        """The first network is timed, and the others are taken to be as far from their forecasts."""
        ready[FIRST, members[FIRST]] = first = embedding.features(context, networks[FIRST], members[FIRST])
        usual = {key: forecasts.member_image(networks[key], member) for key, member in members.items()}
        pace = first.seconds_an_image() / usual[FIRST]
        left = context.allowance.seconds - forecasts.committee_overhead(networks, members) * pace
        seconds = {key: pace * x for key, x in usual.items()}
        described = bool(context.settings[PretrainedOptions].class_descriptions)
        needed = committee.indispensable(networks, members, described)
        return _recorded(committee.within(members, networks, context.data, seconds, left, needed))

    if context.settings[TimeOptions].max_minutes is not None:
        members = {key: Member(**each) for key, each in context.clocked("members.json", affordable).items()}
    for key, member in members.items():
        with hub.usable(key, networks[key].name):
            features = ready.pop((key, member), None) or embedding.features(context, networks[key], member)
            members[key] = dataclasses.replace(member, int8=features.in_int8)
        for domain in DOMAINS:
            embedding.write(context, key, member, domain, features)
        del features
    return members


def _classes(
    context: Context, summary: Mapping[str, Any], networks: Mapping[str, Backbone]
) -> dict[str, Any]:
    """Also writes the embeddings of their names, if a member reads text."""
    data, (source, target) = context.data, training_images(context.data)
    classes = [data.classes[label] for label in np.union1d(source.labels, target.labeled.labels)]
    if len(classes) < 2:
        raise InputError(f"The training images show only the class {classes[0]!r}. Give some of another.")
    words = summary.get("descriptions", {})
    reader = (
        committee.reader(networks, summary["committee"]) if words or len(classes) <= _MOST_NAMES else None
    )
    # Classes that --target_classes has left out are not to come back by their descriptions.
    adds = reader and not context.provenance["options"]["target_classes"]
    described = descriptions.without_images(words, classes, data.classes) if adds else []
    if reader:
        np.save(
            context.folder / TEXTS,
            networks[reader].embed_texts(descriptions.prompts(words, classes + described)),
        )
    labels = {"source": len(source), "target": len(target.labeled)}
    return {"classes": classes + described, "described": described, "reader": reader, "labels": labels}


def _fitness(
    context: Context, summary: Mapping[str, Any], networks: Mapping[str, Backbone]
) -> dict[str, Any]:
    """Under `auto`, ingest has measured it. A named network is used in any case, but may be warned of."""
    if measured := context.data.summary.get("fitness"):
        return {"cross_validation": measured}
    teacher = _saved(context, summary)
    key = next(filter(teacher.saw_all, teacher.members))
    embeddings = teacher.embeddings(key)["source"]
    if not (
        found := fitness.measure(context.data.subset("source", "train").labeled, lambda x: embeddings[x.rows])
    ):
        return {}
    doubt = (
        f"{networks[key].name} does not seem to know such images: {found}. --pretrained=none may do better."
    )
    return {
        "cross_validation": dataclasses.asdict(found),
        "warnings": summary["warnings"] + [doubt] * (not found.suits),
    }


def _tuned(context: Context, teacher: Teacher, networks: Mapping[str, Backbone]) -> dict[str, Any]:
    """Its entry in the committee, if it joins."""
    data, network = context.data, committee.tunable(networks)
    limited = context.settings[TimeOptions].max_minutes is not None
    if not network or (
        limited and not context.clocked("tunes.json", lambda: forecasts.affords_tuning(context))
    ):
        return {}
    member = Member(committee.tuned_size(network), network.depth)

    def tune() -> dict[str, np.ndarray]:
        task = tuning.fine_tuned(network, data, context.folder / embedding.SCRATCH)
        for domain in DOMAINS:
            tuning.write(network, task, data.subset(domain, "train"), context.folder / f"{TUNED}_{domain}")
            embedding.write(
                context,
                TUNED,
                member,
                domain,
                embedding.features(context, _tuned_for(context, domain), member),
            )
        return teacher.embeddings(TUNED)

    held_out = committee.held_out(data).relabeled(data.classes, teacher.summary["classes"])
    with threadpool_limits(1):
        if joining.joined(Task.of(data, teacher), held_out, tune):
            return {TUNED: dataclasses.asdict(member)}
    for domain in DOMAINS:
        shutil.rmtree(context.folder / f"{TUNED}_{domain}", ignore_errors=True)
        teacher.path(TUNED, domain).unlink(missing_ok=True)
    return {}


def _tuned_for(context: Context, domain: str) -> Backbone:
    return backbones.load(context.folder / f"{TUNED}_{domain}", "the tuned network")


def _label(context: Context, summary: dict[str, Any]) -> dict[str, Any]:
    warnings = [each for each in summary["warnings"] if not each.startswith(_UNSHOWN)]
    if described := summary["described"]:
        warnings.append(f"{_UNSHOWN} {some(described, repr)}, so only words taught the model.")
    task = Task.of(context.data, _saved(context, summary))
    found = labeling.write(context.folder / SOFT_LABELS, task)
    with threadpool_limits(1):
        unfamiliar = found.anchors[np.argsort(-found.distances, kind="stable")[:_MOST_UNFAMILIAR]]
        signs = {"agreement": labeling.agreement(task)}
    return summary | {"signs": signs, "unfamiliar": unfamiliar.rows.tolist(), "warnings": warnings}


def _saved(context: Context, summary: Mapping[str, Any]) -> Teacher:
    """What there is so far."""
    write_json(context.folder / "summary.json", summary)
    return Teacher(context.folder)
