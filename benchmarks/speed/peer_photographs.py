"""The peer's side on photographs: a teacher in `transformers` or timm, and a backbone fine-tuned with timm.

It runs as a script in the peer's own environment. Loading and scoring are not timed.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import timm
import torch
import transformers
from torch.nn import functional


def normalized(images: np.ndarray) -> torch.Tensor:
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    return ((torch.tensor(images) / 255 - mean) / deviation).permute(0, 3, 1, 2)  # channels last in memory


def from_timm(folder: str, classes: int) -> torch.nn.Module:
    model = timm.create_model(json.loads(Path(folder, "config.json").read_text())["architecture"])
    model.load_state_dict(safetensors.torch.load_file(Path(folder, "model.safetensors")))
    model.reset_classifier(classes)
    return model.to(memory_format=torch.channels_last)


def teacher(setup: dict[str, Any], batch: int) -> dict[str, float]:
    transformers.logging.disable_progress_bar()
    if "architecture" in json.loads(Path(setup["network"], "config.json").read_text()):
        model = from_timm(setup["network"], 0).eval()
    else:
        model = transformers.AutoModel.from_pretrained(setup["network"]).eval()
        model = getattr(model, "vision_model", model)
    images = normalized(np.load(Path(setup["scratch"], "images.npy")))
    with torch.inference_mode():
        model(images[:batch])
        start = time.perf_counter()
        for part in images.split(batch):
            model(part)
    return {"seconds": time.perf_counter() - start}


def supernet(setup: dict[str, Any], sizes: list[int]) -> dict[str, float]:
    """A step at each size: a pass for each domain, and Adam. It reads and augments nothing."""
    model = from_timm(setup["network"], 10).train()
    adam = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    batches = [normalized(np.random.randint(256, size=(setup["batch"], x, x, 3))) for x in sizes]
    for _ in range(2):  # the first warms up
        start = time.perf_counter()
        for images in batches:
            adam.zero_grad()
            for _ in range(2):
                functional.cross_entropy(model(images), torch.zeros(len(images), dtype=int)).backward()
            adam.step()
    return {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    for line in sys.stdin:
        work = teacher if sys.argv[1] == "teacher" else supernet
        print(json.dumps(work(json.loads(sys.argv[2]), json.loads(line))), flush=True)
