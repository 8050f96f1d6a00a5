"""The peer's side on photographs: the teacher in `transformers`, and ResNet-18 fine-tuned in PyTorch.

It runs as a script in the peer's own environment. Loading and scoring are not timed.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers
from torch.nn import functional

_BATCH, _MARGIN, _STEPS_A_SCORE = 32, 12, 10


def normalized(images: np.ndarray) -> torch.Tensor:
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    return ((torch.tensor(images) / 255 - mean) / deviation).permute(0, 3, 1, 2)  # channels last in memory


def teacher(setup: dict[str, Any], batch: int) -> dict[str, float]:
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(setup["network"]).eval()
    images = normalized(np.load(Path(setup["scratch"], "images.npy")))
    with torch.inference_mode():
        model(images[:batch])
        start = time.perf_counter()
        for part in images.split(batch):
            model(part)
    return {"seconds": time.perf_counter() - start}


def resnet18(tensors: dict[str, torch.Tensor], x: torch.Tensor, training: bool) -> torch.Tensor:
    def layer(x: torch.Tensor, conv: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = tensors[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        state = (tensors[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(x, *state, training)

    x = functional.max_pool2d(layer(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for name in (f"layer{stage}.{block}" for stage in range(1, 5) for block in range(2)):
        stride = 2 if f"{name}.downsample.0.weight" in tensors else 1
        y = layer(layer(x, f"{name}.conv1", f"{name}.bn1", stride).relu_(), f"{name}.conv2", f"{name}.bn2")
        x = (y + (x if stride == 1 else layer(x, f"{name}.downsample.0", f"{name}.downsample.1", 2))).relu_()
    return functional.linear(x.mean((2, 3)), tensors["fc.weight"], tensors["fc.bias"])


def student(setup: dict[str, Any], request: dict[str, float]) -> dict[str, float]:
    """Trains all weights by Adam at a steady rate, the new head at ten times that, until it gets there."""
    data, rng = dict(np.load(Path(setup["scratch"], "student.npz"))), np.random.default_rng(setup["seed"])
    tensors = safetensors.torch.load_file(Path(setup["network"], "model.safetensors"))
    tensors = {k: v.to(memory_format=torch.channels_last) if v.ndim == 4 else v for k, v in tensors.items()}
    body = [
        v.requires_grad_() for k, v in tensors.items() if k.endswith(("weight", "bias")) and "fc" not in k
    ]
    classes, side = data["soft_labels"].shape[1], data["images"].shape[1]
    head = {"fc.weight": torch.zeros(classes, 512), "fc.bias": torch.zeros(classes)}
    tensors |= {name: value.requires_grad_() for name, value in head.items()}
    groups = [{"params": body}, {"params": list(head.values()), "lr": 10 * request["rate"]}]
    adam, seconds, accuracy, steps = torch.optim.Adam(groups, request["rate"], fused=True), 0.0, 0.0, 0
    padded = np.pad(data["images"], [(0, 0), (_MARGIN,) * 2, (_MARGIN,) * 2, (0, 0)], "reflect")
    while (
        accuracy < request["accuracy"] and seconds < request["most_seconds"] and steps < request["most_steps"]
    ):
        start = time.perf_counter()
        for _ in range(_STEPS_A_SCORE):
            rows, (top, left) = (
                rng.choice(len(padded), _BATCH, replace=False),
                rng.integers(2 * _MARGIN, size=2),
            )
            images = padded[rows, top : top + side, left : left + side]
            images[::2] = images[::2, :, ::-1]
            adam.zero_grad()
            logits = resnet18(tensors, normalized(images), training=True)
            functional.cross_entropy(logits, torch.tensor(data["soft_labels"][rows])).backward()
            adam.step()
        seconds, steps = seconds + time.perf_counter() - start, steps + _STEPS_A_SCORE
        with torch.no_grad():
            answers = resnet18(tensors, normalized(data["held_out"]), training=False).argmax(1).numpy()
        accuracy = float(np.mean(answers == data["labels"]))
    return {"seconds": seconds, "steps": steps, "accuracy": accuracy}


if __name__ == "__main__":
    for line in sys.stdin:
        arguments = json.loads(sys.argv[2]), json.loads(line)
        print(
            json.dumps(teacher(*arguments) if sys.argv[1] == "teacher" else student(*arguments)), flush=True
        )
