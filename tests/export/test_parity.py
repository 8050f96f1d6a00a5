import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import layers

from export import ParityError, check_parity, write_onnx, write_saved_model
from tests.export.classifiers import cell, classifier, random_images

IMAGES = random_images(20)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("exported"), classifier(cell)
    write_onnx(model, folder / "model.onnx")
    write_saved_model(model, folder / "saved_model")
    return model, folder


def edited(folder, tmp_path, edit):
    proto = onnx.load(folder / "model.onnx")
    edit(proto.graph)
    onnx.save(proto, tmp_path / "edited.onnx")
    return tmp_path / "edited.onnx"


@pytest.mark.parametrize("count", [1, 3, 20])
def test_both_formats_match_keras(exported, count):
    model, folder = exported
    differences = check_parity(model, IMAGES[:count], folder / "model.onnx", folder / "saved_model")
    assert len(differences) == 2 and max(differences) < 1e-5


def test_the_saved_model_takes_any_batch_of_uint8_images(exported):
    serve = tf.saved_model.load(str(exported[1] / "saved_model")).signatures["serving_default"]
    assert serve.structured_input_signature[1] == {
        "images": tf.TensorSpec((None, 9, 10, 3), tf.uint8, "images")
    }
    assert list(serve.structured_outputs) == ["probabilities"]


@pytest.mark.parametrize("name", ["model.onnx", "saved_model"])
def test_other_weights_fail(exported, name):
    with pytest.raises(ParityError, match=f"{name} differs from Keras"):
        check_parity(classifier(cell, seed=1), IMAGES, exported[1] / name)


def test_an_average_that_counts_its_padding_fails(exported, tmp_path):
    def count_padding(graph):
        pool = next(node for node in graph.node if node.op_type == "AveragePool")
        next(each for each in pool.attribute if each.name == "count_include_pad").i = 1

    with pytest.raises(ParityError, match="differs from Keras"):
        check_parity(exported[0], IMAGES, edited(exported[1], tmp_path, count_padding))


def test_a_fault_that_shows_only_in_batches_fails(exported, tmp_path):
    def average_over_the_batch(graph):
        for node in graph.node:
            if node.op_type == "ReduceMean":
                node.attribute[0].ints.append(0)

    with pytest.raises(ParityError, match="at batch 17"):
        check_parity(exported[0], IMAGES, edited(exported[1], tmp_path, average_over_the_batch))


@pytest.mark.parametrize("write", [write_onnx, write_saved_model])
def test_a_random_op_fails_however_small_its_effect(write, tmp_path):
    model = classifier(
        layers.Lambda(lambda x: x + 1e-12 * tf.random.uniform((), seed=1), lambda shape: shape)
    )
    write(model, tmp_path / "noisy")
    with pytest.raises(ParityError, match="random ops: RandomUniform"):
        check_parity(model, IMAGES, tmp_path / "noisy")


def test_a_broken_file_fails(exported, tmp_path):
    (tmp_path / "cut.onnx").write_bytes((exported[1] / "model.onnx").read_bytes()[:200])
    with pytest.raises(ParityError, match="does not load"):
        check_parity(exported[0], IMAGES, tmp_path / "cut.onnx")


def test_a_model_that_gives_nan_fails(exported):
    model = classifier()
    model.weights[-1].assign(np.full(4, np.nan))
    with pytest.raises(ParityError, match="not finite"):
        check_parity(model, IMAGES, exported[1] / "model.onnx")
