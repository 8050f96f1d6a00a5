"""Pretrained networks, read from Hugging Face's files into stock Keras layers."""
