"""The commands `run`, `predict`, `compare` and `reproduce`, and the driver behind them."""

__version__ = "0.1.0"
__all__: list[str] = []
