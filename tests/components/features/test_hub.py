import http.server
import json
import shutil
import threading
import types
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from components.core.errors import InputError
from components.core.shared_options import COMMITTEE, SMALL_BACKBONES
from components.data.teacher import Teacher
from components.features import hub
from models.build import build_prefix
from models.spec import Prefix
from tests.models.pretrained import write_siglip, write_transformer


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "pickled weights are never read"),
        ("model.safetensors", "half a download", "header"),
        ("config.json", '{"model_type": "convnext"}', "'convnext', and the known kinds are dinov2"),
        ("config.json", '{"architecture": "resnet18", "model_args": {"act_layer": "gelu"}}', "act_layer"),
        ("config.json", '{"model_type": "vit", "hidden_size": 2048, "num_hidden_layers": 40}', "2 GB"),
        ("config.json", "[]", "known kinds"),
        ("config.json", "{", "cannot be used"),
        ("preprocessor_config.json", '{"image_mean": [1, 2]}', "cannot be used"),
    ],
)
def test_a_folder_that_is_of_no_use_is_refused_with_the_cause(tmp_path, file, content, message):
    write_transformer(tmp_path)
    (tmp_path / file).write_text(content) if content else (tmp_path / file).rename(
        tmp_path / "pytorch_model.bin"
    )
    with pytest.raises(InputError, match=message):
        hub.fetch("pretrained", str(tmp_path))


def test_a_users_folder_is_kept_once_and_other_weights_never_take_its_place(tmp_path):
    folder = write_transformer(tmp_path / "mine", seed=7)
    facts = hub.record(hub.fetch("pretrained", str(folder)))
    (tmp_path / "summary.json").write_text(json.dumps({"networks": {"pretrained": facts}}))
    write_transformer(folder, seed=8)
    kept = hub.recorded(Teacher(tmp_path))["pretrained"]
    assert (hub.digest(kept), hub.license_of(kept)) == (facts["digest"], "apache-2.0")
    shutil.rmtree(kept.folder)
    with pytest.raises(InputError, match="other weights"):
        hub.recorded(Teacher(tmp_path))
    write_transformer(folder, seed=7)
    assert hub.recorded(Teacher(tmp_path))["pretrained"] == kept


def test_the_whole_download_is_announced_before_its_first_byte(monkeypatch, capsys):
    def download(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(hub.hf, "get_hf_file_metadata", lambda *_, **__: types.SimpleNamespace(size=4e8))
    monkeypatch.setattr(hub.hf, "hf_hub_download", download)
    with pytest.raises(InputError, match="no route"):
        hub.fetch_all({"pretrained": "some/one@v2", "pretrained_2": "some/other"})
    assert "2 pretrained networks, 800 MB in all" in capsys.readouterr().err


def test_a_busy_hub_is_asked_again_and_then_named_with_the_way_on(monkeypatch):
    class Busy(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_response(200 if len(asked) == 3 else 429)
            self.send_header("Content-Length", "7")
            self.end_headers()

    asked = []
    with http.server.HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            monkeypatch.setattr(
                hub.hf, "hf_hub_url", lambda *_, **__: f"http://127.0.0.1:{server.server_port}/x"
            )
            monkeypatch.setattr(hub.hf.constants, "HF_HUB_OFFLINE", False)
            monkeypatch.setattr("time.sleep", lambda seconds: None)
            assert hub.missing_bytes("pretrained", "some/one") == 7
            with pytest.raises(InputError, match=r"429.*--pretrained=none"):
                hub.missing_bytes("pretrained", "some/one")
        finally:
            server.shutdown()


def test_weights_that_are_quantized_or_left_over_are_refused(tmp_path):
    tensors = load_file(write_transformer(tmp_path) / "model.safetensors")
    save_file(
        tensors | {"embeddings.register_tokens": np.zeros(1, np.float32)}, tmp_path / "model.safetensors"
    )
    build_prefix(Prefix.whole(network := hub.fetch("pretrained", str(tmp_path)), 56))
    with pytest.raises(ValueError, match=r"1 of its tensors, such as embeddings\.register_tokens"):
        network.refuse_unread()
    save_file({name: x.astype(np.int8) for name, x in tensors.items()}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="quantized"):
        hub.fetch("pretrained", str(tmp_path))


def test_a_vit_without_a_processor_takes_pixels_from_minus_one_to_one(tmp_path):
    config = json.loads((write_transformer(tmp_path) / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": "vit"}))
    assert np.unique(hub.fetch("pretrained", str(tmp_path)).pixel_statistics).tolist() == [0.5]


@pytest.mark.parametrize(
    ("kind", "status", "words"),
    [
        ("GatedRepoError", 403, "is gated"),
        ("HfHubHTTPError", 404, "is missing"),
        ("HfHubHTTPError", 503, "reached"),
    ],
)
def test_each_failure_of_the_hub_has_its_own_words(kind, status, words, monkeypatch):
    def fail(*_, **__):
        raise getattr(hub.hf.errors, kind)("no", response=mock.MagicMock(status_code=status, headers={}))

    monkeypatch.setattr(hub.hf, "get_hf_file_metadata", fail)
    with pytest.raises(InputError, match=words):
        hub.fetch("pretrained", "some/one")


def test_every_default_network_is_pinned():
    assert set(hub.PINNED) == {*COMMITTEE.values(), *SMALL_BACKBONES.values()}


def test_the_digest_follows_the_weights_and_not_their_place(tmp_path):
    folders = [write_transformer(tmp_path / name, seed) for name, seed in (("a", 0), ("b", 0), ("c", 1))]
    a, b, c = (hub.digest(hub.fetch("pretrained", str(folder))) for folder in folders)
    assert a == b != c


def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_network(monkeypatch):
    monkeypatch.setattr(hub, "_size", lambda *_: 1)
    monkeypatch.setattr(hub.hf, "hf_hub_download", mock.Mock(side_effect=OSError(30, "Read-only", "/cache")))
    with pytest.raises(InputError, match=r"cannot be kept in /cache: Read-only\. Set HF_HOME"):
        hub.fetch("pretrained", "someone/network")


@pytest.mark.parametrize(("end", "padding"), [("</s>", 1), ("<eos>", 0)])
def test_each_siglip_pads_its_text_with_its_own_token(tmp_path, monkeypatch, end, padding):
    file = write_siglip(tmp_path) / "tokenizer.json"
    tokenizer = json.loads(file.read_text())
    tokenizer["model"]["vocab"] = {"<pad>": 0, end: 1, "<unk>": 2, "cat": 3}
    tokenizer["padding"] = {"strategy": {"Fixed": 64}, "direction": "Right", "pad_to_multiple_of": None}
    tokenizer["padding"] |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "<pad>"}
    file.write_text(json.dumps(tokenizer))
    monkeypatch.setattr("models.backbones.siglip._encode", lambda tokens, *_: tokens)
    (tokens,) = hub.fetch("pretrained", str(tmp_path)).embed_texts(["cat"]).tolist()
    assert tokens[:2] == [3, 1] and set(tokens[2:]) == {padding}
