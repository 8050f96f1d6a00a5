"""The sub-networks of a pretrained backbone: an input size, a last stage, and blocks to leave out."""
