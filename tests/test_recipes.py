"""The recipes in docs/architecture.md, applied to a copy of the project and run together."""

import ast
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from components.core.files import read_json
from tests.components.data.samples import save
from tests.components.domains import stripes
from tests.pipeline.real import ROOT, TINY

EXAMPLE = re.compile(r"```\w+\n# (\S+?)(?:, in (\w+))?\n(.*?)```", re.DOTALL)


def add_row(path, table, row):
    text = path.read_text("utf-8")
    (node,) = (each for each in ast.parse(text).body if re.match(rf"{table}\b", ast.unparse(each)))
    lines = text.splitlines(keepends=True)
    end = sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset - 1
    path.write_text(f"{text[:end].rstrip().rstrip(',')}, {row}{text[end:]}", "utf-8")


@pytest.mark.slow
def test_every_recipe_works_as_written(tmp_path):
    for package in ("pipeline", "components", "models", "export"):
        shutil.copytree(ROOT / package, tmp_path / package)
    for path, table, code in EXAMPLE.findall((ROOT / "docs/architecture.md").read_text("utf-8")):
        if table:
            add_row(tmp_path / path, table, code.removeprefix("+"))
        else:
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(code, "utf-8")

    for seed, domain in enumerate(("source", "target")):
        images, labels = stripes(40, seed)
        paths = [
            save(tmp_path / domain / f"{i}.png", image.astype(np.uint8)) for i, image in enumerate(images)
        ]
        listed = {str(path): str(label) for path, label in zip(paths, labels, strict=True)}
        (tmp_path / f"{domain}.index").write_text(json.dumps(listed))
    (tmp_path / "net").mkdir()
    (tmp_path / "net/config.json").write_text('{"model_type": "patches"}')
    kernel = np.random.default_rng(0).normal(size=(8, 3, 4, 4)).astype(np.float32)
    save_file({"projection.weight": kernel}, tmp_path / "net/model.safetensors")

    def command(name, *flags):
        arguments = [sys.executable, "-m", f"pipeline.{name}", "--workdir=run", *flags]
        done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    new = ["--pretrained=net", "--search_operations=none,sep_conv_7x7", "--retrain_adaptation=entropy"]
    short = ["--search_steps=2", "--retrain_steps=4", "--cell_search=always", "--retrain_channels=4"]
    command("run", *TINY, *new, *short, "--source=source.index", "--target=target.index")
    card, trained = (
        read_json(tmp_path / "run" / name) for name in ("export/model.json", "retrain/summary.json")
    )
    assert read_json(tmp_path / "run/census/count.json") == {"images": 40}
    assert {name for name, _ in card["genotype"]["normal"]} == {"sep_conv_7x7"}
    assert (trained["adaptation"], trained["model"]["backbone"]) == ("entropy", "pretrained")
    assert trained["model"]["cells"]["channels"] == 4
    assert "census are identical" in command("reproduce")
