"""The training loop, objectives, optimisers, checkpoints and distribution."""
