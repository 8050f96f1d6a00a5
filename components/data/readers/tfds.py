"""Reads `tfds:NAME` through tensorflow-datasets, which downloads what is not yet in TFDS_DATA_DIR."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from components.core.errors import InputError
from components.core.runtime import start_tensorflow
from components.data.readers.listing import Entry, Listing, Location
from components.data.tables.names import SPLIT_NAMES, UNLABELED_NAMES

TIMEOUT_SECONDS = 15.0


def identify(location: Location, digest_of: Callable[[Path], str]) -> Iterator[object]:
    builder = _prepared(location)
    image, label = _features(builder.info)
    yield image, label, builder.info.features[label].names if label else None
    for split in _splits(builder.info):
        # Records in a bucket are known by their data set's name and version alone.
        files = [Path(str(file)) for file in builder.info.splits[split].filepaths]
        yield split, [digest_of(file) if file.exists() else builder.info.full_name for file in files]


def read(location: Location) -> Listing:
    builder = _prepared(location)
    import tensorflow_datasets as tfds

    info, splits = builder.info, _splits(builder.info)
    image, label = _features(info)
    names = info.features[label].names if label else []

    def entries() -> Iterator[Entry]:
        for split in splits:
            # Left encoded, the images go through the same decoder as files do.
            examples = builder.as_dataset(
                split=split,
                decoders={image: tfds.decode.SkipDecoding()},
                read_config=tfds.ReadConfig(try_autocache=False),
            )
            for index, example in enumerate(examples.as_numpy_iterator()):
                name = names[example[label]] if label and example[label] >= 0 else None
                yield Entry(f"{location.name}/{split}[{index}]", example[image], name, SPLIT_NAMES.get(split))

    unused = ", ".join(sorted(set(info.splits) - set(splits)))
    count = sum(info.splits[split].num_examples for split in splits)
    return Listing(
        count, frozenset(names), entries, (f"these splits are not used: {unused}.",) if unused else ()
    )


def _prepared(location: Location) -> Any:
    start_tensorflow(location.runtime)
    import tensorflow_datasets as tfds

    # Otherwise an unknown name is looked up in the community's index, over the network.
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    try:
        builder = tfds.builder(location.name.removeprefix("tfds:"), data_dir=os.environ.get("TFDS_DATA_DIR"))
    except Exception as error:  # each builder fails with types of its own
        cause = "it is not known" if isinstance(error, tfds.core.DatasetNotFoundError) else _gist(error)
        raise InputError(
            f"tensorflow-datasets cannot open it: {cause}. Give a name from the TFDS catalog, or set "
            "TFDS_DATA_DIR to the folder that holds it."
        ) from None
    _features(builder.info)  # refuses before the download
    if not builder.is_prepared():
        try:
            _require_server(builder)
            with contextlib.redirect_stdout(sys.stderr):
                builder.download_and_prepare(
                    download_config=tfds.download.DownloadConfig(try_download_gcs=False)
                )
        except Exception as error:
            raise InputError(
                f"it is not in {builder.data_dir_root}, and could not be fetched: {_gist(error)}. Prepare it "
                "where there is a network, and set TFDS_DATA_DIR to a copy of that folder."
            ) from None
    return builder


def _require_server(builder: Any) -> None:
    """TFDS sets no timeout and retries ten times, so without a network it would seem to hang."""
    import requests

    url = next((each for each in builder.url_infos or () if each.startswith("http")), None)
    downloaded = any(Path(str(builder.data_dir_root), "downloads", builder.name).glob("*"))
    if url and not downloaded and not builder.MANUAL_DOWNLOAD_INSTRUCTIONS:
        requests.get(url, stream=True, timeout=TIMEOUT_SECONDS).close()


def _features(info: Any) -> tuple[str, str | None]:
    """The keys of the image and of its label."""
    import tensorflow_datasets as tfds

    features = info.features if isinstance(info.features, tfds.features.FeaturesDict) else {}
    preferred = [key for key in (*(info.supervised_keys or ()), "image", "label") if isinstance(key, str)]

    def find(kind: type) -> str | None:
        keys = [key for key, feature in features.items() if isinstance(feature, kind)]
        if len(keys) > 1 and not (keys := [key for key in preferred if key in keys]):
            raise InputError(
                f"it has several {kind.__name__} features. Save the one you mean in an .npz file."
            )
        return keys[0] if keys else None

    image = find(tfds.features.Image)
    if image is None or features[image].np_dtype.__name__ not in ("uint8", "uint16"):
        raise InputError("it has no 8- or 16-bit Image feature. Give an image classification data set.")
    return image, find(tfds.features.ClassLabel)


def _splits(info: Any) -> list[str]:
    """The usual splits, without such as SVHN's `extra`; or all, where training data goes by another name."""
    usual = sorted(name for name in info.splits if name in SPLIT_NAMES or name in UNLABELED_NAMES)
    return usual if "train" in map(SPLIT_NAMES.get, usual) else sorted(info.splits)


def _gist(error: Exception) -> str:
    return " ".join(str(error).split())[:600].rstrip(".") or type(error).__name__
