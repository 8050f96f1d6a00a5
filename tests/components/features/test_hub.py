import pytest

from components.core.errors import InputError
from components.features import hub
from tests.models.pretrained import write_transformer


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "pickled weights are never read"),
        ("model.safetensors", "half a download", "header"),
        ("config.json", '{"model_type": "convnext"}', "'convnext', and the known kinds are dinov2"),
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


def test_the_digest_follows_the_weights_and_not_their_place(tmp_path):
    folders = [write_transformer(tmp_path / name, seed) for name, seed in (("a", 0), ("b", 0), ("c", 1))]
    a, b, c = (hub.digest(hub.fetch("pretrained", str(folder))) for folder in folders)
    assert a == b != c
