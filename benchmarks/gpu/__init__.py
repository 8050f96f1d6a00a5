"""Training on a GPU: `python -m benchmarks.gpu`."""
