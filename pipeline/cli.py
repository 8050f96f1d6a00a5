"""usage: adaptnas COMMAND [flags]

  run        search for a cell, train it and export the model
  predict    classify image files with an exported model
  serve      answer HTTP requests with an exported model
  evaluate   score an exported model on any data, and check for drift
  label      pick the target images that are most worth labeling
  versions   list a run's models, and bring one back
  compare    run AdaptNAS beside its baselines, over several seeds
  reproduce  run a finished run again and check that the result is identical

`adaptnas COMMAND --help` lists a command's flags.
"""

import importlib
import os
import sys

import pipeline
from components.core import console

COMMANDS = ("run", "predict", "serve", "evaluate", "label", "versions", "compare", "reproduce")


def main(argv: list[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if argv is None else argv) or [""]
    if name in COMMANDS:
        os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))  # `bazel run` starts in a folder of its own
        try:
            return importlib.import_module(f"pipeline.{name}").main(rest)
        except ModuleNotFoundError as error:  # as in the small install for serving
            console.say(f"error: This needs {error.name}, which is not installed. `pip install .` adds all.")
            return 2
    console.ready_streams()
    if name in ("-h", "--help", "--version"):
        console.show(f"adaptnas {pipeline.__version__}" if name == "--version" else __doc__.rstrip())
        return 0
    fault = f"error: {name!r} is not a command.\n" if name else ""
    console.say(fault + __doc__.rstrip())
    return 2


if __name__ == "__main__":
    sys.exit(main())
