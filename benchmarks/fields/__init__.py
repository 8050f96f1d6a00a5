"""The default run on real pairs of domains."""
