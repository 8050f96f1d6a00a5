"""Which networks teach, and which images each member sees. Nothing here runs a network."""

import dataclasses
from collections.abc import Collection, Mapping

import numpy as np

from components.core.records import Member, Trained
from components.core.sizes import Size, scaled, shape_of, side_of, size_of
from components.core.stage import Parent
from components.data.store import DOMAINS, Dataset, Subset
from components.data.teacher import FIRST, Teacher, repays_int8
from models.backbones import Backbone
from models.backbones.backbone import USUAL_SIZE
from models.backbones.convolutional import Convolutional
from models.spec import Prefix

TUNED, TUNED_SIZE = "tuned", 112  # the key and the side of the member that is tuned on the source
_MOST_WORK = 27e12  # multiply-adds, of a further member; about 1,500 images for SigLIP
_MOST_TUNED_WORK = 0.15e9  # an image
_FEWEST_SAMPLED, _FEWEST_A_CLASS = 300, 15
_HELD_OUT = 100  # images of the source, in a sample


def work(network: Backbone, member: Member) -> float:
    return Prefix.whole(network, member.size).multiply_adds


def count(data: Dataset) -> int:
    return sum(len(data.everything(domain)) for domain in DOMAINS)


def sizes_of(network: Backbone, limit: Size) -> list[Size]:
    """The inputs that suit it, rising to `limit` in its proportions."""

    def suited(size: Size) -> Size:
        return size_of([network.sizes(each)[-1] for each in shape_of(size)])

    *sides, _ = network.sizes(round(side_of(last := suited(limit))))
    return list(dict.fromkeys([*(suited(scaled(last, side)) for side in sides), last]))


def size_for(network: Backbone, data: Dataset) -> Size:
    """As many pixels as it was trained on, unless the run's images have more than the usual."""
    largest = data.sizes[-1]
    more = side_of(largest) > side_of(scaled(largest, USUAL_SIZE))
    limit = largest if more or not network.own_size else scaled(largest, network.own_size)
    return sizes_of(network, limit)[-1]


def usual(networks: Mapping[str, Backbone], data: Dataset, int8: bool) -> dict[str, Member]:
    """The first and the cheapest see every image. The costliest knows most, and counts double."""
    int8 = int8 and repays_int8(data)
    members = {
        key: Member(size_for(x, data), x.depth, 1, int8 and x.quantizes) for key, x in networks.items()
    }
    _, *others = sorted(members, key=lambda key: work(networks[key], members[key]))
    for key in others:
        most = max(int(_MOST_WORK / work(networks[key], members[key])), fewest(data))
        members[key] = dataclasses.replace(
            members[key], weight=1 + (key == others[-1]), most=None if key == FIRST else most
        )
    return members


def reader(networks: Mapping[str, Backbone], keys: Collection[str]) -> str | None:
    """The member that reads the classes' names and descriptions, if one does."""
    return next((key for key in keys if key in networks and networks[key].reads_text), None)


def continued(parent: Parent) -> dict[str, Member]:
    """For an update. The member that the model is a head on goes on seeing every image."""
    teacher, model = Teacher(parent["teach"]), Trained.read(parent["retrain"]).model
    if not teacher.features_of(model):
        return teacher.members
    key = model["backbone"]
    return teacher.members | {key: dataclasses.replace(teacher.members[key], most=None)}


def seen(data: Dataset, member: Member) -> dict[str, np.ndarray]:
    """The rows of each domain. A smaller sample lies within a larger one, and holds no test image."""
    if not member.most or member.most >= count(data):
        return {domain: data.everything(domain).rows for domain in DOMAINS}
    source, target = data.subset("source", "train").labeled, data.subset("target", "train")
    source = source.evenly(max(member.most // 3, member.most - len(target) - _HELD_OUT))
    source += held_out(data)[: member.most // 10]
    target = labeled_first(target, member.most - len(source))
    return {
        "source": source.rows,
        "target": np.append(target.rows, np.flatnonzero(data.no_class("target", "train"))),
    }


def labeled_first(target: Subset, most: int) -> Subset:
    """Labeled images take up to half of the places before the others get theirs."""
    first = target.labeled.evenly(most // 2)
    return target[np.argsort(~np.isin(target.rows, first.rows), kind="stable")[:most]]


def held_out(data: Dataset) -> Subset:
    return data.subset("source", "validation").labeled[:_HELD_OUT]


def smallest(networks: Mapping[str, Backbone]) -> Convolutional | None:
    """Of the convolutional networks."""
    found = [each for each in networks.values() if isinstance(each, Convolutional)]
    return min(found, key=lambda each: each.multiply_adds(TUNED_SIZE, 0, each.depth), default=None)


def tunable(networks: Mapping[str, Backbone], data: Dataset) -> Convolutional | None:
    """That one, if a few minutes suffice to tune it."""
    found = smallest(networks)
    work = found and Prefix.whole(found, tuned_size(found, data)).multiply_adds
    return found if work and work <= _MOST_TUNED_WORK else None


def tuned_size(network: Backbone, data: Dataset) -> Size:
    return scaled(data.sizes[-1], min(TUNED_SIZE, network.own_size or TUNED_SIZE))


def fewest(data: Dataset) -> int:
    """The images of a useful sample."""
    return max(_FEWEST_SAMPLED, _FEWEST_A_CLASS * len(data.classes_of("source")))
