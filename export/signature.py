"""What every exported file has in common."""

INPUT = "images"  # uint8, [batch, height, width, channels]
OUTPUT = "probabilities"  # float32, [batch, classes]
OPSET, IR_VERSION = 17, 8  # of ONNX
STATISTICS = "statistics.npz"  # of the target, beside the model
