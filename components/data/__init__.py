"""Readers, image decoding, splits, augmentation and input pipelines."""
