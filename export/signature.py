"""What every exported file has in common."""

INPUT = "images"  # uint8, [batch, height, width, channels]
OUTPUT = "probabilities"  # float32, [batch, classes]
LABEL, NONE = "label", -1  # int64, [batch]: the decision, a class's index or none of these
OPSET, IR_VERSION = 17, 8  # of ONNX
STATISTICS = "statistics.npz"  # of the target, beside the model
