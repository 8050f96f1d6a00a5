"""Tiny networks with random weights, stored as Hugging Face stores the real ones."""

import itertools
import json

import numpy as np
from safetensors.numpy import save_file


def write_transformer(folder, seed=0, width=16, depth=2, patch=14):
    rng, tensors = np.random.default_rng(seed), {}

    def linear(name, outputs, *inputs):
        tensors[f"{name}.weight"] = rng.normal(size=(outputs, *inputs)) / np.sqrt(np.prod(inputs))
        tensors[f"{name}.bias"] = rng.normal(0, 0.1, outputs)

    def norm(name):
        tensors.update(
            {f"{name}.weight": rng.uniform(0.5, 1.5, width), f"{name}.bias": rng.normal(0, 0.1, width)}
        )

    linear("embeddings.patch_embeddings.projection", width, 3, patch, patch)
    tensors["embeddings.cls_token"] = rng.normal(0, 0.1, (1, 1, width))
    tensors["embeddings.position_embeddings"] = rng.normal(0, 0.1, (1, 26, width))
    for block in (f"encoder.layer.{index}" for index in range(depth)):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            linear(f"{block}.attention.{part}", width, width)
        linear(f"{block}.mlp.fc1", 2 * width, width)
        linear(f"{block}.mlp.fc2", width, 2 * width)
        for index in (1, 2):
            norm(f"{block}.norm{index}")
            tensors[f"{block}.layer_scale{index}.lambda1"] = rng.uniform(0.5, 1, width)
    norm("layernorm")
    config = {
        "model_type": "dinov2",
        "hidden_size": width,
        "num_attention_heads": 2,
        "num_hidden_layers": depth,
    }
    return _write(folder, config, tensors, "apache-2.0")


def write_siglip(folder, width=16):
    rng, tensors = np.random.default_rng(0), {}

    def layer(name, outputs, *inputs):
        tensors[f"{name}.weight"] = rng.normal(size=(outputs, *inputs)) / np.sqrt(np.prod(inputs)) + (
            not inputs
        )
        tensors[f"{name}.bias"] = rng.normal(0, 0.1, outputs)

    def perceptron(block):
        layer(f"{block}.mlp.fc1", 2 * width, width)
        layer(f"{block}.mlp.fc2", width, 2 * width)

    for tower, positions in (("vision_model", 16), ("text_model", 8)):
        tensors[f"{tower}.embeddings.position_embedding.weight"] = rng.normal(0, 0.1, (positions, width))
        for block in (f"{tower}.encoder.layers.{index}" for index in range(3)):
            for part in "q", "k", "v", "out":
                layer(f"{block}.self_attn.{part}_proj", width, width)
            layer(f"{block}.layer_norm1", width)
            layer(f"{block}.layer_norm2", width)
            perceptron(block)
    layer("vision_model.embeddings.patch_embedding", width, 3, 14, 14)
    for name in ("vision_model.post_layernorm", "vision_model.head.layernorm", "text_model.final_layer_norm"):
        layer(name, width)
    for name in ("vision_model.head.attention.out_proj", "text_model.head"):
        layer(name, width, width)
    perceptron("vision_model.head")
    words = {word: index for index, word in enumerate(["<unk>", "</s>", "blue", "green", "red", "pink"])}
    tensors |= {
        "vision_model.head.probe": rng.normal(size=(1, 1, width)),
        "vision_model.head.attention.in_proj_weight": rng.normal(size=(3 * width, width)) / 4,
        "vision_model.head.attention.in_proj_bias": rng.normal(0, 0.1, 3 * width),
        "text_model.embeddings.token_embedding.weight": rng.normal(size=(len(words), width)),
    }
    tower = {"hidden_size": width, "num_attention_heads": 2, "num_hidden_layers": 3}
    _write(
        folder, {"model_type": "siglip", "vision_config": tower, "text_config": tower}, tensors, "apache-2.0"
    )
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "<unk>"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def _convolutions():
    rng, tensors = np.random.default_rng(0), {}

    def conv_norm(conv, norm, outputs, inputs, side):
        tensors[f"{conv}.weight"] = rng.normal(size=(outputs, inputs, side, side)) / np.sqrt(inputs) / side
        for name in ("weight", "running_var") if norm else ():
            tensors[f"{norm}.{name}"] = rng.uniform(0.5, 1.5, outputs)
        for name in ("bias", "running_mean") if norm else ("bias",):
            tensors[f"{norm or conv}.{name}"] = rng.normal(0, 0.1, outputs)

    return tensors, conv_norm


def write_mobilenet(folder, architecture="mobilenetv3_large_100", width=8, blocks=1):
    tensors, conv_norm = _convolutions()
    conv_norm("conv_stem", "bn1", width, 3, 3)
    for block in (f"blocks.{x}.{y}" for x in range(5 if "v4" in architecture else 7) for y in range(blocks)):
        if "v4" in architecture:
            for part, inputs, side in (
                ("dw_start", 1, 5),
                ("pw_exp", width, 1),
                ("dw_mid", 1, 3),
                ("pw_proj", width, 1),
            ):
                conv_norm(f"{block}.{part}.conv", f"{block}.{part}.bn", width, inputs, side)
            continue
        for number, (part, inputs, side) in enumerate((("pw", width, 1), ("dw", 1, 3), ("pwl", width, 1)), 1):
            conv_norm(f"{block}.conv_{part}", f"{block}.bn{number}", width, inputs, side)
        conv_norm(f"{block}.se.conv_reduce", "", 2, width, 1)
        conv_norm(f"{block}.se.conv_expand", "", width, 2, 1)
    conv_norm("conv_head", "bn2", width, width, 1)
    return _write(folder, {"architecture": architecture}, tensors, "apache-2.0")


def write_resnet(folder, width=8, blocks=1):
    tensors, conv_norm = _convolutions()
    conv_norm("conv1", "bn1", width, 3, 7)
    for stage in range(1, 5):
        block, inputs, outputs = f"layer{stage}.0", max(1, stage - 1) * width, stage * width
        conv_norm(f"{block}.conv1", f"{block}.bn1", outputs, inputs, 3)
        conv_norm(f"{block}.conv2", f"{block}.bn2", outputs, outputs, 3)
        if stage > 1:
            conv_norm(f"{block}.downsample.0", f"{block}.downsample.1", outputs, inputs, 1)
        for number, at in itertools.product(range(1, blocks), (1, 2)):
            conv_norm(f"layer{stage}.{number}.conv{at}", f"layer{stage}.{number}.bn{at}", outputs, outputs, 3)
    return _write(folder, {"architecture": "resnet18"}, tensors, "mit")


def _write(folder, config, tensors, license):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "README.md").write_text(f"---\nlicense: {license}\n---\n")
    save_file(
        {name: value.astype(np.float32) for name, value in tensors.items()}, folder / "model.safetensors"
    )
    return folder
