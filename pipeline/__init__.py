"""The commands, the Python interface and the presets."""

__version__ = "0.2.0"
__all__: list[str] = []
