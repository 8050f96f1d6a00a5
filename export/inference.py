"""Runs an exported ONNX file, without TensorFlow."""

from pathlib import Path

import numpy as np
import onnxruntime

from export.signature import INPUT, OUTPUT

_FATAL_ONLY = 4  # errors are raised anyway


class Classifier:
    """An exported model in onnxruntime, on the CPU. Without `threads` it uses every core."""

    def __init__(self, path: str | Path, threads: int | None = None, content: bytes = b"") -> None:
        """`content` is the file's, if that has been read already."""
        content = content or Path(path).read_bytes()  # onnxruntime cannot open a path that is not UTF-8
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = _FATAL_ONLY
        try:
            self._session = onnxruntime.InferenceSession(
                self._prepared(content), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors have no common base
            raise ValueError(f"{path} is not a model that onnxruntime can load: {error}") from error

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Height, width and channels."""
        return tuple(self._session.get_inputs()[0].shape[1:])

    @property
    def metadata(self) -> dict[str, str]:
        """What `write_onnx` was given to store in the file."""
        return self._session.get_modelmeta().custom_metadata_map

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Probabilities, [batch, classes], of uint8 images, [batch, height, width, channels]."""
        given = np.asarray(images)
        if given.dtype != np.uint8 or given.shape[1:] != self.image_shape:
            raise ValueError(
                f"Expected uint8 images of shape [batch, {', '.join(map(str, self.image_shape))}]; got "
                f"{given.dtype} of shape {given.shape}. For paths and images of any size, use adaptnas.load."
            )
        return self._session.run([OUTPUT], {INPUT: given})[0]

    def _prepared(self, content: bytes) -> bytes:
        return content


class Inspector(Classifier):
    """A float model that also gives its features: what enters the last dense layer."""

    def inspect(self, images: np.ndarray) -> list[np.ndarray]:
        """The probabilities and the features."""
        return self._session.run(None, {INPUT: images})

    def _prepared(self, content: bytes) -> bytes:
        import onnx  # slow to import

        model = onnx.load_from_string(content)
        dense = next(node for node in reversed(model.graph.node) if node.op_type in ("Gemm", "MatMul"))
        model.graph.output.add(name=dense.input[0])
        return model.SerializeToString()
