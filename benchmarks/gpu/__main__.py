"""Checks and times training on a GPU. It exits with 1 if a check fails.

python -m benchmarks.gpu --lower=DIR    on any CPU: writes the compiled steps, their inputs and results
python -m benchmarks.gpu --run=DIR      where there is a GPU and JAX: checks them, and times them
python -m benchmarks.gpu                where TensorFlow has a GPU: checks its own runtime
"""

import argparse
import sys
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lower", type=Path, metavar="DIR")
    parser.add_argument("--run", type=Path, metavar="DIR")
    parser.add_argument("--steps", type=int, default=20, help="that are checked and timed")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32", help="with --lower")
    parser.add_argument("--small", action="store_true", help="with --lower: networks that a CPU can try")
    parser.add_argument("--without_gpu", action="store_true", help="try the benchmark itself on a CPU")
    parser.add_argument("--way", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    # Imported late, since each of the three has other libraries at hand.
    if given.lower:
        from benchmarks.gpu import lowering

        return lowering.write(given.lower, given.steps, given.dtype, given.small)
    if given.run:
        from benchmarks.gpu import lowered

        return lowered.run(given.run, given.without_gpu)
    from benchmarks.gpu import tensorflow_runtime

    return tensorflow_runtime.main(given)


if __name__ == "__main__":
    sys.exit(main())
