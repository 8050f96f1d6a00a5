"""The commands, the Python interface and the presets."""

__version__ = "0.4.0"
__all__: list[str] = []
