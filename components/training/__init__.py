"""The training loop, objectives, optimizers, checkpoints and distribution."""
