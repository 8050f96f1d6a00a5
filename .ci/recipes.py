"""Runs a recipe of docs/deploying.md, and holds it to our code: `recipes.py HEADING EXPORT FILE PROGRAM`."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

import adaptnas
from components.data.store import stored_pixels
from export import Classifier

heading, export, file, program = sys.argv[1:]
page = (Path(__file__).parents[1] / "docs/deploying.md").read_text("utf-8")
Path(file).write_text(re.findall(rf"\n## {heading}\n.*?```\w+\n(.*?)```", page, re.DOTALL)[0], "utf-8")
model = adaptnas.load(export)
decide = Classifier(model.file).decide
if heading == "LiteRT":
    from export import lite

    decide = lite.load(Path(export, "model.int8.tflite"))[0]
with tempfile.TemporaryDirectory() as scratch:
    images = stored_pixels(Path(export).parent, "source")[:4]
    for pixels in (*images, 0 * images[0]):
        Image.fromarray(pixels).save(path := Path(scratch, "image.png"))
        name, probability = subprocess.check_output([program, file, export, path], text=True).rsplit(None, 1)
        found, (label,) = decide(pixels[None])
        wanted = model.classes[label] if label >= 0 else "none", found.max()
        print(f"{heading}: {name} {probability}; ours: {wanted[0]} {wanted[1]}")
        if name != wanted[0] or abs(float(probability) - wanted[1]) > 1e-3:
            sys.exit("They differ.")
