import numpy as np
import onnx

from export import Classifier, write_int8, write_onnx
from tests.export.classifiers import cell, classifier, random_images


def test_int8_keeps_the_answers_and_the_metadata_quietly(tmp_path, capfd, caplog):
    write_onnx(classifier(cell), tmp_path / "float.onnx", metadata={"note": "kept"})
    write_int8(tmp_path / "float.onnx", tmp_path / "int8.onnx", np.split(random_images(32), 4))
    exact, int8 = Classifier(tmp_path / "float.onnx"), Classifier(tmp_path / "int8.onnx")

    # Faint images have a far smaller variance than any that calibration saw.
    images = np.concatenate([random_images(8, seed=1) // divisor for divisor in (1, 32)])
    np.testing.assert_allclose(int8(images), exact(images), atol=0.02)
    np.testing.assert_allclose(int8(images).sum(1), 1, atol=1e-5)
    kernels = [each for each in onnx.load(tmp_path / "int8.onnx").graph.initializer if len(each.dims) == 4]
    assert {each.data_type for each in kernels} == {onnx.TensorProto.INT8}
    assert int8.metadata["note"] == "kept"
    assert capfd.readouterr() == ("", "") and not caplog.records
