"""`--pretrained=auto`: tries the smallest network on the images, before any other is downloaded."""

import dataclasses
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from components.core.shared_options import COMMITTEE, SMALL_BACKBONES, SMALLEST
from components.core.stage import Context
from components.data import probes
from components.data.store import DOMAINS, Dataset, Subset
from components.features import fitness, hub
from models.spec import Prefix

_SIZE = 224  # px
_ENOUGH_TO_APPEAL = 50  # labels of the target
_OVERRULE = f"--pretrained={','.join(COMMITTEE.values())} overrules"


def outcome(context: Context, data: Dataset, threads: int) -> dict[str, Any]:
    """Whether the run is to use pretrained networks (`suits`), with any `reason` and `fitness`."""
    source, target = (data.subset(domain, "train").labeled for domain in DOMAINS)
    if not probes.sample(source, fitness.MOST_IMAGES):
        return {"suits": True}  # nothing can be learned from scratch on so few
    network = hub.fetch(SMALLEST, name := SMALL_BACKBONES[SMALLEST])
    context.start_tensorflow()
    from components.features.features import write_prefix
    from export.inference import Classifier

    with tempfile.TemporaryDirectory() as scratch:
        write_prefix(Prefix.whole(network, _SIZE), path := Path(scratch, "network.onnx"))
        run = Classifier(path, threads=1)

    def embed(subset: Subset) -> np.ndarray:
        def one(index: int) -> np.ndarray:
            image = Image.fromarray(subset.take(index)).resize((_SIZE, _SIZE), Image.Resampling.BILINEAR)
            return run(np.asarray(image)[None])

        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(one, range(len(subset)))))

    found = fitness.measure(source, embed)
    assert found, "there are enough images"
    # A source of tiny or odd images says little of a target whose own labels can be asked.
    appeal = not found.suits and len(target) >= _ENOUGH_TO_APPEAL and fitness.measure(target, embed)
    if found.suits or (appeal and appeal.network > appeal.simple):
        return {"suits": True, "fitness": dataclasses.asdict(found)}
    return {"suits": False, "reason": f"{name} does not seem to know such images: {found}; {_OVERRULE}"}
