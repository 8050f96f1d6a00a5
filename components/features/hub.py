"""Finds a pretrained network in a folder or on the Hugging Face hub. Only safetensors and text are read."""

import contextlib
import hashlib
import json
from pathlib import Path

import huggingface_hub as hf
import safetensors
import yaml

from components.core import console
from components.core.errors import InputError, Unavailable
from components.core.files import file_digest
from models import backbones
from models.backbones.backbone import CONFIG, PROCESSOR, WEIGHTS, Backbone

CARD = "README.md"
FILES = (CONFIG, WEIGHTS, PROCESSOR, CARD)
_PATIENCE_SECONDS = 10


def fetch(flag: str, name: str) -> Backbone:
    """The network, downloaded if need be. Raises `Unavailable`, or `InputError` for one that is of no use."""
    try:
        folder = Path(name) if Path(name).exists() else _from_hub(flag, name)
        if not (folder / CONFIG).is_file() or not (folder / WEIGHTS).is_file():
            raise ValueError(
                f"it must be a folder with {CONFIG} and {WEIGHTS}; pickled weights are never read"
            )
        network = backbones.load(folder, name)
        _ = network.pixel_statistics, network.multiply_adds(224, 0, network.depth)
        return network
    except KeyError as error:
        raise InputError(
            f"--{flag}={name} cannot be used: its weights do not match its configuration ({error!r})."
        ) from None
    except (ValueError, AttributeError, PermissionError, safetensors.SafetensorError) as error:
        raise InputError(f"--{flag}={name} cannot be used: {error}.") from None


def digest(network: Backbone) -> str:
    """Of all that decides what the network computes."""
    facts = [file_digest(network.folder / WEIGHTS), network.config, *map(list, network.pixel_statistics)]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def license_of(network: Backbone) -> str:
    """As its model card gives it."""
    with contextlib.suppress(OSError, ValueError, yaml.YAMLError):
        card = hf.metadata_load(network.folder / CARD) or {}
        return str(card.get("license_name") or card.get("license") or "unknown")
    return "unknown"


def _from_hub(flag: str, name: str) -> Path:
    """What is cached is used without asking the hub, so a new revision there voids no run."""
    try:
        cached = [hf.try_to_load_from_cache(name, file) for file in (CONFIG, WEIGHTS)]
        paths = [Path(each) for each in cached if isinstance(each, str)]
        folder = paths[0].parent if len(paths) == 2 else _download(name)
    except Exception as error:  # the hub's errors and its HTTP client's have no common base
        if isinstance(error, _Unusable):
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise Unavailable(
            f"{name} is no folder here, and its {WEIGHTS} cannot be had from the Hugging Face hub ({cause}). "
            f"Check the name and the connection, or give --{flag} a folder with {CONFIG} and {WEIGHTS}."
        ) from error
    # The card comes last, and so shows that the processor's file, which many networks lack, was asked for.
    with contextlib.suppress(Exception):  # what is cached will do
        for file in () if (folder / CARD).exists() else (PROCESSOR, CARD):
            try:
                _size(name, file)
                hf.hf_hub_download(name, file, revision=folder.name)
            except hf.errors.HfHubHTTPError as error:
                if error.response.status_code != 404:
                    raise
    return folder


class _Unusable(ValueError):
    pass


def _download(name: str) -> Path:
    size = _size(name, WEIGHTS)
    try:
        backbones.family_of(json.loads(Path(hf.hf_hub_download(name, CONFIG)).read_bytes()))
    except ValueError as error:
        raise _Unusable(error) from None
    console.say(f"teach: downloading {name} ({size / 1e6:,.0f} MB) into {hf.constants.HF_HUB_CACHE}")
    return Path(hf.hf_hub_download(name, WEIGHTS)).parent


def _size(name: str, file: str) -> int:
    """Unlike a download, which tries again for minutes, this fails at once without a connection."""
    return hf.get_hf_file_metadata(hf.hf_hub_url(name, file), timeout=_PATIENCE_SECONDS).size or 0
