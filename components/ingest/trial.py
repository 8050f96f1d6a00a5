"""`--pretrained=auto`: tries small networks on the images, before any large one is downloaded."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from components.core.shared_options import COMMITTEE, SMALL_BACKBONES, SMALLEST
from components.core.sizes import scaled
from components.core.stage import Context
from components.data import probes
from components.data.store import DOMAINS, Dataset, Subset
from components.features import fitness, hub
from components.features.cache import Cache
from models.spec import Prefix

_SIDE, _LARGER = 224, (320, 448)  # px
_FOR_DETAILS = "mobilenetv3"  # MobileNetV4 loses accuracy with more pixels, even where they show more
# Standard errors, and a share of the loss. Everyday photographs gain up to a sixth, for twice the time.
_BEYOND_CHANCE, _WORTH = 2, 1 / 3
_SLIGHT = 0.02  # of Brier's loss: about one mistake in a hundred
_ENOUGH_TO_APPEAL = 50  # labels of the target
_OVERRULE = f"--pretrained={','.join(COMMITTEE.values())} overrules"


def outcome(context: Context, data: Dataset, threads: int, side: float) -> dict[str, Any]:
    """Whether the run is to use pretrained networks (`suits`), with any `reason` and `fitness`.

    Where they gain from more pixels, up to `side`, it has that `side` too.
    """
    source, target = (data.subset(domain, "train").labeled for domain in DOMAINS)
    if not probes.sample(source, fitness.MOST_IMAGES):
        return {"suits": True}  # nothing can be learned from scratch on so few

    def embedding(key: str, side: int) -> Callable[[Subset], np.ndarray]:
        network, size = hub.fetch(key, SMALL_BACKBONES[key]), scaled(data.sizes[-1], side)
        context.start_tensorflow()
        from components.features.features import Features

        features = Features(Prefix.whole(network, size), data, Cache(context.folder / "none", 0), threads)
        return lambda subset: features.take(subset).reshape(len(subset), -1).astype(np.float32)

    name, embed = SMALL_BACKBONES[SMALLEST], embedding(SMALLEST, _SIDE)
    found = fitness.measure(source, embed)
    assert found, "there are enough images"
    # A source of tiny or odd images says little of a target whose own labels can be asked.
    appeal = not found.suits and len(target) >= _ENOUGH_TO_APPEAL and fitness.measure(target, embed)
    if found.suits or (appeal and appeal.network > appeal.simple):
        best, larger = _SIDE, [each for each in _LARGER if each <= side]
        samples = list(filter(None, (probes.sample(x, fitness.MOST_IMAGES // 2) for x in (source, target))))
        losses = {x: fitness.losses(samples, embedding(_FOR_DETAILS, x)) for x in [_SIDE, *larger] if larger}
        for each in larger:
            gains = losses[best] - losses[each]
            least = max(
                _BEYOND_CHANCE * gains.std() / len(gains) ** 0.5, _WORTH * losses[best].mean(), _SLIGHT
            )
            best = each if gains.mean() > least else best
        return {"suits": True, "fitness": dataclasses.asdict(found), "side": best}
    return {"suits": False, "reason": f"{name} does not seem to know such images: {found}; {_OVERRULE}"}
