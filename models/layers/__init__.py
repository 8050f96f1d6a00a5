"""One vocabulary of layers, on stock Keras for export and on fused kernels for training."""
