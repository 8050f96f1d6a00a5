"""Which networks teach, and which images each member sees. Nothing here runs a network."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np

from components.data.store import DOMAINS, Dataset, Subset
from components.data.teacher import FIRST, Member, repays_int8
from models.backbones import Backbone
from models.backbones.convolutional import Convolutional
from models.spec import Prefix

TUNED, TUNED_SIZE = "tuned", 112  # the key and the side of the member that is tuned on the source
SMALLEST_SIZE = 84  # px
_MOST_WORK = 27e12  # multiply-adds, of a further member; about 1,500 images for SigLIP
_MOST_TUNED_WORK = 0.15e9  # an image
_FEWEST_SAMPLED, _FEWEST_A_CLASS = 300, 15
_HELD_OUT = 100  # images of the source, in a sample


def work(network: Backbone, member: Member) -> float:
    return Prefix.whole(network, member.size).multiply_adds


def count(data: Dataset, member: Member | None = None) -> int:
    """Of the images, or of those that a member sees."""
    every = sum(len(data.everything(domain)) for domain in DOMAINS)
    return min(every, member.most or every) if member else every


def usual(networks: Mapping[str, Backbone], data: Dataset, int8: bool) -> dict[str, Member]:
    """The first and the cheapest see every image. The costliest knows most, and counts double."""
    int8 = int8 and repays_int8(data)
    members = {
        key: Member(x.sizes(max(data.sizes))[-1], x.depth, 1, int8 and x.quantizes)
        for key, x in networks.items()
    }
    _, *others = sorted(members, key=lambda key: work(networks[key], members[key]))
    for key in others:
        most = max(int(_MOST_WORK / work(networks[key], members[key])), _fewest(data))
        members[key] = dataclasses.replace(
            members[key], weight=1 + (key == others[-1]), most=None if key == FIRST else most
        )
    return members


def within(
    members: Mapping[str, Member],
    networks: Mapping[str, Backbone],
    data: Dataset,
    seconds: Mapping[str, float],
    left: float,
) -> dict[str, Member]:
    """As much of the committee as `left` seconds allow, at these `seconds` an image.

    A costly member sees fewer images, or none. Only the cheapest, which must see all, sees smaller ones.
    """
    cheapest, *others = sorted(members, key=lambda key: work(networks[key], members[key]))
    first, needed = members[cheapest], count(data) * seconds[cheapest]
    if needed > left:
        sizes = [
            size for size in networks[cheapest].sizes(first.size) if size >= min(SMALLEST_SIZE, first.size)
        ]
        size = max((x for x in sizes if needed * (x / first.size) ** 2 <= left), default=sizes[0])
        return {cheapest: dataclasses.replace(first, size=size)}
    kept, left = {cheapest: first}, left - needed
    for key in others:
        most = min(count(data, members[key]), math.floor(left / seconds[key]))
        if most < min(count(data), _fewest(data)):
            break
        kept[key] = (
            members[key]
            if most == count(data, members[key])
            else dataclasses.replace(members[key], most=most)
        )
        left -= most * seconds[key]
    return {key: kept[key] for key in members if key in kept}


def seen(data: Dataset, member: Member) -> dict[str, np.ndarray]:
    """The rows of each domain. A smaller sample lies within a larger one, and holds no test image."""
    if not member.most or member.most >= count(data):
        return {domain: data.everything(domain).rows for domain in DOMAINS}
    source, target = data.subset("source", "train").labeled, data.subset("target", "train")
    source = source.evenly(max(member.most // 3, member.most - len(target) - _HELD_OUT))
    source += held_out(data)[: member.most // 10]
    return {"source": source.rows, "target": labeled_first(target, member.most - len(source)).rows}


def labeled_first(target: Subset, most: int) -> Subset:
    """Labeled images take up to half of the places before the others get theirs."""
    first = target.labeled.evenly(most // 2)
    return target[np.argsort(~np.isin(target.rows, first.rows), kind="stable")[:most]]


def held_out(data: Dataset) -> Subset:
    return data.subset("source", "validation").labeled[:_HELD_OUT]


def tunable(networks: Mapping[str, Backbone]) -> Convolutional | None:
    """The cheapest convolutional network, if a few minutes suffice to tune it."""
    costs = {key: Prefix.whole(x, TUNED_SIZE).multiply_adds for key, x in networks.items()}
    found = (networks[key] for key in sorted(costs, key=costs.__getitem__) if costs[key] <= _MOST_TUNED_WORK)
    return next((each for each in found if isinstance(each, Convolutional)), None)


def _fewest(data: Dataset) -> int:
    return max(_FEWEST_SAMPLED, _FEWEST_A_CLASS * len(data.classes_of("source")))
