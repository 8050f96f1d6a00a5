"""Classifies images with the model in this folder. It needs only onnxruntime, Pillow and NumPy.

python predict.py one.jpg two.png    prints CSV: path,label,probability. No label means none of the classes
python predict.py --check            tests this installation on reference.png
"""

import argparse
import csv
import json
import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


class Model:
    def __init__(self, folder: Path = Path(__file__).parent, threads: int = 0) -> None:
        card = json.loads((folder / "model.json").read_text("utf-8"))
        self.folder, self.classes, self.steps = folder, card["classes"], card["preprocessing"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession((folder / "model.onnx").read_bytes(), options)

    def pixels(self, path: Path) -> np.ndarray:
        """The model's input. Pillow antialiases as it shrinks; a resizer that does not changes answers."""
        frame, (width, height) = (tuple(np.broadcast_to(self.steps[x], 2)[::-1]) for x in ("resize", "size"))
        background = tuple(self.steps["background"])
        image = self._decoded(path)
        behind, bilinear = Image.new("RGBA", image.size, background), Image.Resampling.BILINEAR
        image = Image.alpha_composite(behind, image.convert("RGBA")).convert("RGB")
        if self.steps["fit"] == "crop":
            image = ImageOps.fit(image, frame, bilinear)
        elif self.steps["fit"] == "pad":
            own, wanted = max(zip(image.size, frame, strict=True), key=lambda sides: sides[0] / sides[1])
            inner = image.resize([max(1, round(length * wanted / own)) for length in image.size], bilinear)
            image = Image.new("RGB", frame, background)
            image.paste(inner, tuple(np.subtract(frame, inner.size) // 2))
        else:
            image = image.resize(frame, bilinear)
        left, top = np.subtract(frame, (width, height)) // 2
        return np.asarray(image)[top : top + height, left : left + width]

    def _decoded(self, path: Path) -> Image.Image:
        decoding = self.steps.get("decoding", {"jpeg_side": None, "bands": [], "ranges": {}})
        with Image.open(path) as opened:
            if decoding["jpeg_side"]:
                opened.draft(None, (decoding["jpeg_side"],) * 2)
            tags = dict(getattr(opened, "tag_v2", {}))
            layout = str([tile[3] for tile in opened.tile])
            image = ImageOps.exif_transpose(opened)
        gray = image.mode.startswith(("I", "F"))
        deep = gray or ";16" in layout or max(tags.get(258, [8])) > 8
        usual = [0, 65535] if image.mode.startswith("I;16") or not gray else None
        tones = decoding["ranges"].get("float" if image.mode == "F" else "integer", usual)
        # Pillow scrambles planes, inverted grays and big-endian values, and keeps 8 bits of a color.
        odd = tags.get(262) == 0 or tags.get(284) == 2 or ("BF" in layout or "BS" in layout)
        stacked = tags and (decoding["bands"] or "channels=" in str(tags.get(270)))
        managed = image.mode == "CMYK" and "icc_profile" in image.info
        signed = not deep and 2 in tags.get(339, ())
        if (
            stacked
            or managed
            or signed
            or (deep and (odd or not isinstance(tones, list) or not (gray or tones == usual)))
        ):
            raise ValueError("this kind of image needs `adaptnas predict`")
        if not gray:
            return image
        values, (black, white) = np.asarray(image, float), tones
        values[np.isclose(values, float(tags.get(42113, "nan")), 1e-7, 0) | ~(abs(values) < 1e30)] = black
        return Image.fromarray(
            np.rint(((values - black) / (white - black)).clip(0, 1) * 255).astype(np.uint8)
        )

    def probabilities(self, path: Path) -> np.ndarray:
        return self.decide(path)[0]

    def decide(self, path: Path) -> tuple[np.ndarray, int]:
        """The probabilities, and the answer: a class's index, or -1 for none of these."""
        probabilities, label = self.session.run(
            ["probabilities", "label"], {"images": self.pixels(path)[None]}
        )
        return probabilities[0], int(label[0])

    def check(self) -> None:
        """The resizer and the network each on their own, since a sure answer can hide wrong pixels."""
        expected = json.loads((self.folder / "reference.json").read_bytes())
        with Image.open(self.folder / "reference_input.png") as opened:
            wanted = np.asarray(opened)
        levels = np.abs(self.pixels(self.folder / "reference.png").astype(int) - wanted).max()
        (answer,) = self.session.run(["probabilities"], {"images": wanted[None]})
        gap = np.abs(answer - expected["probabilities"]).max()
        found = f"pixels differ by up to {levels} levels, and probabilities by {gap:.1g}"
        if levels > expected["pixel_tolerance"] or gap > expected["tolerance"]:
            sys.exit(f"failed: {found}")
        print(f"passed: {found}")


def as_text(name: str, guard: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return guard + name if re.match(r"\s*[-=+@－＝＋＠](?![\d.]*$)", name) else name


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("images", nargs="*", type=Path)
    parser.add_argument("--threads", type=int, default=0, help="by default one for each core")
    parser.add_argument("--all_probabilities", action="store_true", help="adds a column for each class")
    given = parser.parse_intermixed_args()
    model, status = Model(threads=max(0, given.threads)), 0
    if given.check:
        model.check()
        return 0
    if not given.images:
        parser.error("give image files, or --check")
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    _print_row(
        "path", "label", "probability", *[f"p_{name}" for name in model.classes] * given.all_probabilities
    )
    for path in (file for each in given.images for file in _files(each)):
        try:
            found, label = model.decide(path)
        except (OSError, ValueError) as error:
            print(f"skipped {str(path)!r}: {error}", file=sys.stderr)
            status = 2 if path in given.images else status
            continue
        name, probability = (model.classes[label], found[label]) if label >= 0 else ("", found.max())
        figures = (f"{each:.6f}" for each in (probability, *found[: None if given.all_probabilities else 0]))
        _print_row(as_text(str(path), "./"), as_text(name, "'"), *figures)
    return status


def _print_row(*cells: str) -> None:
    dialect = "unix" if re.search(r"[;\t\r]", "".join(cells)) else "excel"  # the first quotes every cell
    csv.writer(sys.stdout, dialect, lineterminator="\n").writerow(cells)


def _files(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, path.rglob("[!.]*"))) if path.is_dir() else [path]


if __name__ == "__main__":
    sys.exit(main())
