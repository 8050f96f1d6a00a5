"""Runs an exported ONNX file, without TensorFlow."""

from pathlib import Path

import numpy as np
import onnxruntime

from export.signature import INPUT, LABEL, OUTPUT

_FATAL_ONLY = 4  # errors are raised anyway


def session_for(content: bytes, threads: int | None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = _FATAL_ONLY
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


class Classifier:
    """An exported model in onnxruntime, on the CPU. Without `threads` it uses every core."""

    def __init__(self, path: str | Path, threads: int | None = None, content: bytes = b"") -> None:
        """`content` is the file's, if that has been read already."""
        content = content or Path(path).read_bytes()  # onnxruntime cannot open a path that is not UTF-8
        try:
            self._session = session_for(self._prepared(content), threads)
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
        return self._outputs(images)[OUTPUT]

    def decide(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities, and the labels: a class's index, or -1 for none of these."""
        return decided(self._outputs(images))

    def _outputs(self, images: np.ndarray) -> dict[str, np.ndarray]:
        given = np.asarray(images)
        if given.dtype != np.uint8 or given.shape[1:] != self.image_shape:
            raise ValueError(
                f"Expected uint8 images of shape [batch, {', '.join(map(str, self.image_shape))}]; got "
                f"{given.dtype} of shape {given.shape}. For paths and images of any size, use adaptnas.load."
            )
        names = [each.name for each in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, {INPUT: given}), strict=True))

    def _prepared(self, content: bytes) -> bytes:
        return content


class Inspector(Classifier):
    """A model that also gives its features: what enters the last dense layer."""

    def inspect(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The probabilities, the labels and the features."""
        outputs = self._outputs(images)
        return *decided(outputs), outputs[self._features]

    def _prepared(self, content: bytes) -> bytes:
        import onnx  # slow to import

        from export.onnx_decision import features_of

        model = onnx.load_from_string(content)
        self._features = features_of(model.graph)
        model.graph.output.add(name=self._features)
        return model.SerializeToString()


def decided(outputs: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A file without a decision answers with the likeliest class."""
    return outputs[OUTPUT], outputs[LABEL] if LABEL in outputs else outputs[OUTPUT].argmax(1)
