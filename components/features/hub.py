"""Finds a pretrained network in a folder or on the Hugging Face hub. Only safetensors and text are read.

A run records which networks it used, and holds no copy: they are kept once, in Hugging Face's cache.
"""

import contextlib
import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import huggingface_hub as hf
import safetensors
import yaml

from components.core import console
from components.core.errors import InputError, Unavailable
from components.core.files import file_digest
from components.data.teacher import FIRST, Teacher
from models import backbones
from models.backbones.backbone import CONFIG, PROCESSOR, WEIGHTS, Backbone

CARD = "README.md"
_PATIENCE_SECONDS = 10
PINNED = {  # the commits that the results are of
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "timm/efficientnet_b0.ra_in1k": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": "331fb803779522b685cf942e15f914fb6741c1eb",
}


def fetch(key: str, name: str) -> Backbone:
    """The network, downloaded if need be. Raises `Unavailable`, or `InputError` for one that is of no use."""
    with usable(key, name):
        folder = Path(name) if Path(name).exists() else _from_hub(key, name)
        if not (folder / CONFIG).is_file() or not (folder / WEIGHTS).is_file():
            raise ValueError(
                f"it must be a folder with {CONFIG} and {WEIGHTS}; pickled weights are never read, so "
                "save them with safe_serialization=True"
            )
        network = backbones.load(folder, name, key)
        network.refuse_unknown(network.config)
        network.refuse_quantized()
        _ = network.pixel_statistics, network.own_size, network.multiply_adds(224, 0, network.depth)
        return network


def fetch_all(names: Mapping[str, str]) -> dict[str, Backbone]:
    """Says how much there is to download before any of it starts."""
    if len(sizes := [size for key, name in names.items() if (size := missing_bytes(key, name))]) > 1:
        console.say(
            f"{len(sizes)} pretrained networks, {sum(sizes) / 1e6:,.0f} MB in all, are downloaded once for "
            "this machine. --pretrained can name fewer."
        )
    return {key: fetch(key, name) for key, name in names.items()}


def missing_bytes(key: str, name: str) -> int:
    """What `fetch` would download. Raises `Unavailable` if it could not."""
    with _reachable(key, name):
        return 0 if Path(name).exists() or _cached(name) else _size(name, WEIGHTS)


@contextlib.contextmanager
def usable(key: str, name: str) -> Iterator[None]:
    """Turns what goes wrong in reading or building a network into a message."""
    said = f"--{_flag(key)}={name} cannot be used"
    try:
        yield
    except (KeyError, TypeError) as error:
        raise InputError(f"{said}: its weights do not match its configuration ({error!r}).") from None
    except (ValueError, AttributeError, PermissionError, safetensors.SafetensorError) as error:
        raise InputError(f"{said}: {error}.") from None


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


def record(network: Backbone) -> dict[str, str]:
    """What `recorded` needs to find these very weights again, even if the user's folder changes."""
    place = {"digest": _keep(network)} if Path(network.name).exists() else {"revision": network.folder.name}
    weights = file_digest(network.folder / WEIGHTS)
    return {"name": network.name, "license": license_of(network), "sha256": weights, **place}


def recorded(teacher: Teacher) -> dict[str, Backbone]:
    """A run's networks, by their keys. Those that this machine lacks are fetched again."""

    def folder(key: str, facts: Mapping[str, str]) -> Path:
        if (own := teacher.folder / key).exists():
            return own
        if "revision" in facts:
            return fetch(key, f"{facts['name'].partition('@')[0]}@{facts['revision']}").folder
        kept = _kept(facts["digest"])
        if not kept.exists() and _keep(fetch(key, facts["name"])) != facts["digest"]:
            raise InputError(
                f"This run was made with other weights than {facts['name']} now holds. Put those back, or "
                "train anew with --stage=all."
            )
        return kept

    networks = teacher.summary.networks
    return {key: backbones.load(folder(key, facts), facts["name"], key) for key, facts in networks.items()}


def _kept(digest: str) -> Path:
    return hf.cached_assets_path("adaptnas", "networks") / digest


def _keep(network: Backbone) -> str:
    if not (place := _kept(found := digest(network))).exists():
        with tempfile.TemporaryDirectory(dir=place.parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            for file in (each for each in (*network.files, CARD) if (network.folder / each).exists()):
                shutil.copyfile(network.folder / file, draft / file)
            with contextlib.suppress(OSError):  # another run was quicker
                draft.rename(place)
    return found


def _flag(key: str) -> str:
    return key if key == "pretrained_stem" else FIRST


@contextlib.contextmanager
def _reachable(key: str, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's errors and its HTTP client's have no common base
        if isinstance(error, OSError) and error.filename:  # of the disk, where the network names none
            raise Unavailable(
                f"{name} cannot be kept in {error.filename}: {error.strerror}. Set HF_HOME to a folder that "
                "can be written."
            ) from error
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, hf.errors.GatedRepoError):
            why, cure = "is gated on the Hugging Face hub", "Accept its terms there and set HF_TOKEN"
        elif status in (401, 403, 404) or isinstance(error, hf.errors.HFValidationError):
            why, cure = f"is missing from the Hugging Face hub, or has no {WEIGHTS} there", "Check the name"
        else:
            why, cure = "cannot be had, since the Hugging Face hub cannot be reached", "Check the connection"
        raise Unavailable(
            f"{name} is no folder here, and {why} ({cause}). {cure}, or give --{_flag(key)} a folder. "
            "--pretrained=none trains from scratch, which suits digits, and does far worse on photographs."
        ) from error


def _from_hub(key: str, name: str) -> Path:
    """What is cached is used without asking the hub, so a new revision there voids no run."""
    repository, revision = _parts(name)
    with _reachable(key, name):
        size = 0 if (folder := _cached(name)) else _size(name, WEIGHTS)
        folder = folder or Path(hf.hf_hub_download(repository, CONFIG, revision=revision)).parent
    family = backbones.family_of(config := json.loads((folder / CONFIG).read_bytes()))
    family.refuse_unknown(config)
    # The card comes after the files that many networks lack, and so shows that those were asked for.
    needed = set(family.files) - {CONFIG, WEIGHTS, *[PROCESSOR] * ("pretrained_cfg" in config)}
    small = (
        [] if (folder / CARD).exists() else [*sorted(x for x in needed if not (folder / x).exists()), CARD]
    )
    # Without the card, only the license is unknown.
    with contextlib.suppress(*[Unavailable] * (not size and small == [CARD])), _reachable(key, name):
        for file in small:
            try:
                _size(name, file, patient=bool(size) or file != CARD)
                hf.hf_hub_download(repository, file, revision=folder.name)
            except hf.errors.HfHubHTTPError as error:
                if error.response.status_code != 404:
                    raise
        if size:
            console.say(f"downloading {name} ({size / 1e6:,.0f} MB) into {hf.constants.HF_HUB_CACHE}")
            hf.hf_hub_download(repository, WEIGHTS, revision=folder.name)
    return folder


def _parts(name: str) -> tuple[str, str | None]:
    repository, _, revision = name.partition("@")
    return repository, revision or PINNED.get(repository)


def _cached(name: str) -> Path | None:
    repository, revision = _parts(name)
    found = [hf.try_to_load_from_cache(repository, file, revision=revision) for file in (CONFIG, WEIGHTS)]
    return Path(str(found[0])).parent if all(isinstance(each, str) for each in found) else None


def _size(name: str, file: str, patient: bool = True) -> int:
    """If `patient`, it tries again after a lost connection or a busy hub, for about half a minute."""
    repository, revision = _parts(name)
    url = hf.hf_hub_url(repository, file, revision=revision)
    return hf.get_hf_file_metadata(url, timeout=_PATIENCE_SECONDS, retry_on_errors=patient).size or 1
