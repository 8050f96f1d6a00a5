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

_BATCH, _MARGIN, _STEPS_A_SCORE = 32, 20, 10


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


def student(setup: dict[str, Any], request: dict[str, float]) -> dict[str, float]:
    """Trains all weights by Adam at a steady rate, the new head at ten times that, until it gets there."""
    data, rng = dict(np.load(Path(setup["scratch"], "student.npz"))), np.random.default_rng(setup["seed"])
    torch.manual_seed(setup["seed"])
    model, side = from_timm(setup["network"], data["soft_labels"].shape[1]), data["images"].shape[1]
    head = [torch.nn.init.zeros_(each) for each in model.get_classifier().parameters()]
    body = [each for each in model.parameters() if not any(each is own for own in head)]
    groups = [{"params": body}, {"params": head, "lr": 10 * request["rate"]}]
    adam, seconds, accuracy, steps = torch.optim.Adam(groups, request["rate"], fused=True), 0.0, 0.0, 0
    padded = np.pad(data["images"], [(0, 0), (_MARGIN,) * 2, (_MARGIN,) * 2, (0, 0)], "reflect")
    while accuracy < request["accuracy"] and seconds < request["most_seconds"]:
        start = time.perf_counter()
        for _ in range(_STEPS_A_SCORE):
            rows, (top, left) = (
                rng.choice(len(padded), _BATCH, replace=False),
                rng.integers(2 * _MARGIN, size=2),
            )
            images = padded[rows, top : top + side, left : left + side]
            images[::2] = images[::2, :, ::-1]
            adam.zero_grad()
            logits = model.train()(normalized(images))
            functional.cross_entropy(logits, torch.tensor(data["soft_labels"][rows])).backward()
            adam.step()
        seconds, steps = seconds + time.perf_counter() - start, steps + _STEPS_A_SCORE
        with torch.no_grad():
            answers = model.eval()(normalized(data["held_out"])).argmax(1).numpy()
        accuracy = float(np.mean(answers == data["labels"]))
    return {"seconds": seconds, "steps": steps, "accuracy": accuracy}


if __name__ == "__main__":
    for line in sys.stdin:
        arguments = json.loads(sys.argv[2]), json.loads(line)
        print(
            json.dumps(teacher(*arguments) if sys.argv[1] == "teacher" else student(*arguments)), flush=True
        )
