"""The peer's side: AutoDL's GDAS and its final network, on PyTorch.

It runs as a script in the peer's own environment, and answers each line of input with one timed step.
"""

import contextlib
import json
import resource
import sys
import time
import types
from collections.abc import Callable
from typing import Any

import torch
from xautodl.models.cell_searchs.search_model_gdas_nasnet import NASNetworkGDAS
from xautodl.nas_infer_model.DXYs import CifarNet

# The peer's names, in the order of our operations.
OPERATIONS = ["none", "max_pool_3x3", "avg_pool_3x3", "skip_connect"]
OPERATIONS += ["dua_sepc_3x3", "dua_sepc_5x5", "dil_sepc_3x3", "dil_sepc_5x5"]


def stepper(
    work: str, layout: str, setup: dict[str, Any], device: str = "cpu", half: bool = False
) -> tuple[torch.nn.Module, Callable[..., None]]:
    """The network, and its step. A search's may be given the paths of its two passes."""
    place = {
        "device": device,
        "memory_format": torch.channels_last if layout == "channels_last" else torch.contiguous_format,
    }
    images = torch.randn(setup["batch"], 3, setup["size"], setup["size"]).to(**place)
    labels = torch.randint(10, (setup["batch"],), device=device)
    with contextlib.redirect_stdout(None):  # it prints its layer sizes
        if work == "search":
            network = NASNetworkGDAS(
                setup["channels"], setup.get("stack", 2), 4, 4, 3, 10, OPERATIONS, False, False
            )
        else:
            cells = {
                kind: list(zip(cell[::2], cell[1::2], strict=True)) for kind, cell in setup["cell"].items()
            }
            genotype = types.SimpleNamespace(**cells, normal_concat=range(2, 6), reduce_concat=range(2, 6))
            network = CifarNet(
                setup["channels"], setup.get("stack", 1), 3, "auxiliary" in setup, genotype, 10
            )
            network.update_drop_path(0.0)
    network.to(**place)
    weights = network.get_weights() if work == "search" else list(network.parameters())
    sgd = torch.optim.SGD(weights, 0.025, 0.9, weight_decay=3e-4)

    def backward(path: list[list[int]] | None) -> None:
        # Makes the peer draw what we drew, so that both do the same work.
        for logits, choices in zip(network.get_alphas(), path, strict=True) if path else ():
            logits.data.copy_(50 * torch.eye(len(OPERATIONS))[choices])
        network.zero_grad()
        with torch.autocast(device, torch.bfloat16, half, cache_enabled=False):
            heads = network(images)[1]
            heads = heads if isinstance(heads, list) else [heads]
            loss = torch.stack([torch.nn.functional.cross_entropy(each, labels) for each in heads]).sum()
        loss.backward()

    def step(paths: Any = None) -> None:
        backward(paths and paths[0])
        torch.nn.utils.clip_grad_norm_(weights, 5)
        sgd.step()
        if work == "search":
            backward(paths and paths[1])
            adam.step()

    if work == "search":
        adam = torch.optim.Adam(network.get_alphas(), 3e-4, (0.5, 0.999), weight_decay=1e-3)
    return network, step


def main(work: str, layout: str, setup: dict[str, Any]) -> None:
    network, step = stepper(work, layout, setup)
    passes = [0]  # the multiply-adds of each forward pass of a step

    def count(layer: Any, inputs: Any, output: torch.Tensor) -> None:
        passes[-1] += output.numel() * layer.weight[0].numel()

    network.register_forward_hook(lambda *_: passes.append(0))
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d) and layout == "as_shipped":  # the faster ones run undisturbed
            layer.register_forward_hook(count)
    for line in sys.stdin:
        start = time.perf_counter()
        step(json.loads(line))
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        # Each gradient costs a forward pass, and the architecture's step needs none for the weights.
        needed = 3 * passes[0] + 2 * sum(passes[1:])
        passes[:] = [0]
        print(json.dumps({"seconds": seconds, "bytes": peak, "multiply_adds": needed}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
