"""Frozen backbones at work: where they come from, their cached features, and the labels that those give."""
