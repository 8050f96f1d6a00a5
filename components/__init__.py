"""The stages of a run, and the data and training code that they share."""

__all__: list[str] = []
