"""AdaptNAS from Python. Neither this module nor `load` imports TensorFlow.

run = adaptnas.fit(source="catalog/", target="field/", workdir="runs/field", max_minutes=20)
adaptnas.load("runs/field").predict(["one.jpg"])
"""

from components.core.errors import GateError, InputError, RunError
from pipeline import __version__
from pipeline.api.fitting import Run, fit
from pipeline.api.model import Model, load

__all__ = ["GateError", "InputError", "Model", "Run", "RunError", "__version__", "fit", "load"]
