"""Classifies images with the model in this folder. It needs only onnxruntime, Pillow and NumPy.

python predict.py one.jpg photos/    prints CSV: path,label,probability. No label means none of the classes
python predict.py --check            tests this installation on reference.png
"""

# AdaptNAS itself finds, opens and resizes images with the functions above `Model`.

import argparse
import contextlib
import csv
import errno
import functools
import io
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

MAX_PIXELS, MAX_DEPTH = 250_000_000, 100
_STRIP = 1 << 20  # pixels
_JUNK = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin"}
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠].", re.DOTALL)
_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class TooDeep(Exception):
    pass


def is_litter(name: str) -> bool:
    """A name such as `.22 caliber` is no hidden file."""
    return (name.startswith(".") and not re.match(r"\.\d+( |$)", name)) or name.casefold() in _JUNK


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files below a folder in sorted order, without hidden files, system litter and symlink loops.

    A dead link, or a folder that cannot be listed, is yielded too: reading it gives the reason.
    """
    if len(above) > MAX_DEPTH:
        raise TooDeep(f"the folders in {above[0]} are nested more than {MAX_DEPTH} deep. Flatten them.")
    real = folder.resolve()
    if any(each.is_relative_to(real) for each in above):
        return
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 (names are far smaller than paths)
    except OSError:
        yield folder
        return
    for path in (folder / name for name in names if not is_litter(name)):
        try:
            if path.is_file():
                yield path
            elif path.is_dir():
                yield from walk(path, (*above, real))
            else:
                path.stat()  # raises for a dead link; pipes and devices are passed over
        except OSError as error:
            if error.errno != errno.ELOOP:
                yield path


@functools.cache
def formats() -> tuple[str, ...]:
    """Sets Pillow up, and names the formats to try. Some of its others, such as EPS, would run a program."""
    with contextlib.suppress(ImportError):
        import pi_heif

        pi_heif.register_heif_opener()
    Image.init()
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.filterwarnings("ignore", module=r"PIL\.")  # what matters of them is given as a file's reason
    wanted = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")
    return tuple(name for name in wanted if name in Image.OPEN)


def load_upright(image: Image.Image) -> None:
    image.load()
    try:
        ImageOps.exif_transpose(image, in_place=True)
    except MemoryError:
        raise
    except Exception:  # damaged EXIF data should not cost the picture
        return


def strips(image: Image.Image) -> Iterator[tuple[int, int, int, int]]:
    """So that work on a large image makes no copy of it."""
    rows = max(1, _STRIP // image.width)
    return ((0, top, image.width, min(top + rows, image.height)) for top in range(0, image.height, rows))


def to_rgb(image: Image.Image, background: tuple[int, ...] = (255, 255, 255)) -> Image.Image:
    if image.has_transparency_data:
        rgb = Image.new("RGB", image.size)
        for box in strips(image):
            strip = image.crop(box).convert("RGBA")
            rgb.paste(
                Image.alpha_composite(Image.new("RGBA", strip.size, background), strip).convert("RGB"), box
            )
        return rgb
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with contextlib.suppress(ImageCms.PyCMSError):  # a broken profile leaves the plain formula
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image if image.mode == "RGB" else image.convert("RGB")


def fitted(image: Image.Image, frame: tuple[int, int], fit: str, background: tuple[int, ...]) -> np.ndarray:
    """To a width and a height. Pillow antialiases as it shrinks; a resizer that does not changes answers."""
    if fit == "stretch":
        return np.asarray(image.resize(frame, Image.Resampling.BILINEAR))
    if fit == "crop":
        return np.asarray(ImageOps.fit(image, frame, Image.Resampling.BILINEAR))
    # ImageOps.pad fails where a thin strip rounds to no pixels.
    own, wanted = max(zip(image.size, frame, strict=True), key=lambda sides: sides[0] / sides[1])
    width, height = (max(1, round(length * wanted / own)) for length in image.size)
    whole = Image.new("RGB", frame, background)
    inner = image.resize((width, height), Image.Resampling.BILINEAR)
    whole.paste(inner, ((frame[0] - width) // 2, (frame[1] - height) // 2))
    return np.asarray(whole)


def as_cell(name: str, guard: str) -> str:
    """Puts `guard` before what a spreadsheet would run as a formula. Numbers such as -1 are left alone."""
    return guard + name if _FORMULA.match(name) and not _NUMBER.fullmatch(name) else name


def print_row(*cells: str) -> None:
    # Spreadsheets may also split at these, which would let a formula start in the middle of a name.
    dialect = "unix" if re.search(r"[;\t\r]", "".join(cells)) else "excel"  # the first quotes every cell
    csv.writer(sys.stdout, dialect, lineterminator="\n").writerow(cells)


def fault(failed: Sequence[str], classified: int) -> str | None:
    """Why to exit with 2, given why files that must be read were not."""
    if failed:
        return f"{len(failed)} of the files could not be read. The first is {failed[0]}"
    return None if classified else "No image was found. Give image files, or folders that hold some."


class Unsupported(ValueError):
    def __init__(self) -> None:
        super().__init__("this kind of file needs `adaptnas predict`")


class Model:
    def __init__(self, folder: Path = Path(__file__).parent, threads: int = 0) -> None:
        import onnxruntime

        card = json.loads((folder / "model.json").read_text("utf-8"))
        self.folder, self.classes, self.steps = folder, card["classes"], card["preprocessing"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession((folder / "model.onnx").read_bytes(), options)

    def pixels(self, path: Path) -> np.ndarray:
        """The model's input."""
        frame, (width, height) = (tuple(np.broadcast_to(self.steps[x], 2)[::-1]) for x in ("resize", "size"))
        background = tuple(self.steps["background"])
        image = fitted(to_rgb(self._decoded(path), background), frame, self.steps["fit"], background)
        left, top = np.subtract(frame, (width, height)) // 2
        return image[top : top + height, left : left + width]

    def _decoded(self, path: Path) -> Image.Image:
        decoding = self.steps.get("decoding", {"jpeg_side": None, "bands": [], "ranges": {}})
        with Path(path).open("rb") as file:
            try:
                image = Image.open(file, formats=formats())
            except UnidentifiedImageError:
                file.seek(0)
                if re.match(rb"(?s)II[*+]\0|MM\0[*+]|....ftyp(hei|mif|avi)", file.read(12)):
                    raise Unsupported from None
                raise ValueError("not an image in a known format") from None
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"more than the limit of {MAX_PIXELS:,} pixels")
            if decoding["jpeg_side"]:
                image.draft(None, (decoding["jpeg_side"],) * 2)
            tags, layout = dict(getattr(image, "tag_v2", {})), str([tile[3] for tile in image.tile])
            load_upright(image)
        gray = image.mode.startswith(("I", "F"))
        deep = gray or ";16" in layout or max(tags.get(258, [8])) > 8
        usual = [0, 65535] if image.mode.startswith("I;16") or not gray else None
        tones = decoding["ranges"].get("float" if image.mode == "F" else "integer", usual)
        # Pillow scrambles planes, inverted grays and big-endian values, and keeps 8 bits of a color.
        odd = tags.get(262) == 0 or tags.get(284) == 2 or ("BF" in layout or "BS" in layout)
        stacked = tags and (decoding["bands"] or "channels=" in str(tags.get(270)))
        signed = not deep and 2 in tags.get(339, ())
        rescaled = not isinstance(tones, list) or not (gray or tones == usual)
        if stacked or signed or (deep and (odd or rescaled)):
            raise Unsupported
        if gray:
            values, (black, white) = np.asarray(image, float), tones
            values[np.isclose(values, float(tags.get(42113, "nan")), 1e-7, 0) | ~(abs(values) < 1e30)] = black
            levels = np.rint(((values - black) / (white - black)).clip(0, 1) * 255)
            image = Image.fromarray(levels.astype(np.uint8))  # type: ignore[assignment]
        # Without a stored range, AdaptNAS stretches what fills under a tenth of the usual one, as 12 bits do.
        if deep and tones is usual and np.ptp(np.quantile(np.asarray(image.convert("L")), (0.02, 0.98))) < 27:
            raise Unsupported
        return image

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


def _classify(model: Model, named: Sequence[Path], all_probabilities: bool) -> str | None:
    failed, classified = list[str](), 0
    print_row("path", "label", "probability", *[f"p_{name}" for name in model.classes] * all_probabilities)
    for path in (file for each in named for file in (walk(each) if os.path.isdir(each) else [each])):  # noqa: PTH112
        try:
            found, label = model.decide(path)
        except Exception as error:  # each codec fails with types of its own
            print("skipped", why := f"{str(path)!r}: {error}", file=sys.stderr)
            if path in named or isinstance(error, Unsupported):
                failed.append(why)
            continue
        name, probability = (model.classes[label], found[label]) if label >= 0 else ("", found.max())
        figures = (f"{each:.6f}" for each in (probability, *found[: None if all_probabilities else 0]))
        print_row(as_cell(str(path), "./"), as_cell(name, "'"), *figures)
        classified += 1
    sys.stdout.flush()
    return fault(failed, classified)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("images", nargs="*", type=Path)
    parser.add_argument("--threads", type=int, default=0, help="by default one for each core")
    parser.add_argument("--all_probabilities", action="store_true", help="adds a column for each class")
    given = parser.parse_intermixed_args()
    if not (given.check or given.images):
        parser.error("give image files, or --check")
    model = Model(threads=max(0, given.threads))
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    try:
        if given.check:
            model.check()
        elif found := _classify(model, given.images, given.all_probabilities):
            parser.exit(2, f"error: {found}\n")
    except TooDeep as error:
        parser.exit(2, f"error: {error}\n")
    except BrokenPipeError:  # a reader such as `head` has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    main()
