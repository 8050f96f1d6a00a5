"""Options that more than one stage reads."""

import dataclasses

from components.options import Options, option


@dataclasses.dataclass(frozen=True)
class SeedOptions(Options):
    """Randomness."""

    seed: int = option(0, "Seeds everything random except the splits.", low=0, high=2**31 - 1)


@dataclasses.dataclass(frozen=True)
class BudgetOptions(Options):
    """Limits of the device that will run the model."""

    max_latency_ms: float | None = option(
        None, "Limit on the median time for one image in onnxruntime, on this machine.", low=0
    )
    max_parameters: int | None = option(
        None, "Limit on the final model's parameters, frozen ones too.", low=1
    )
    latency_threads: int = option(
        1, "Threads that onnxruntime gets when latency is measured.", low=1, high=256
    )


@dataclasses.dataclass(frozen=True)
class RuntimeOptions(Options):
    """How the machine is used. These are recorded, but changing them reruns nothing."""

    threads: int | None = option(
        None, "CPU threads; by default one for each usable core.", low=1, high=4096, hashed=False
    )
    checkpoint_seconds: float = option(30.0, "Time between checkpoints in training.", low=0, hashed=False)
    cpu_replicas: int = option(
        1,
        "Splits the CPU into this many devices, to try distribution without GPUs.",
        low=1,
        high=64,
        hashed=False,
    )
