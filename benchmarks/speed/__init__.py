"""Search and retraining beside a PyTorch peer: `python -m benchmarks.speed`."""
