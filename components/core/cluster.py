"""This process's place in the cluster that `TF_CONFIG` describes, read without TensorFlow."""

import dataclasses
import json
import os

from components.core.errors import InputError

_ROLES = ("chief", "worker")
_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


@dataclasses.dataclass(frozen=True)
class Cluster:
    size: int = 1
    rank: int = 0  # the `chief` task comes first where there is one, then the workers in order

    @property
    def chief(self) -> bool:
        return self.rank == 0


def current() -> Cluster:
    """The cluster in `TF_CONFIG`. A process on its own is the chief of a cluster of one."""
    text = os.environ.get("TF_CONFIG", "").strip()
    try:
        config = json.loads(text or "{}")
        jobs = {role: hosts for role, hosts in config.get("cluster", {}).items() if hosts}
        if not jobs:
            return Cluster()
        if others := sorted(set(jobs) - set(_ROLES)):
            raise InputError(
                f"TF_CONFIG has the job {others[0]!r}; list only `worker` and at most one `chief`."
            )
        if any(isinstance(hosts, str) for hosts in jobs.values()) or len(jobs.get("chief", ())) > 1:
            raise ValueError(text)
        tasks = [(role, index) for role in _ROLES for index in range(len(jobs.get(role, ())))]
        return Cluster(len(tasks), tasks.index((config["task"]["type"], int(config["task"]["index"]))))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"TF_CONFIG must be JSON that lists the workers and names one, like {_EXAMPLE}; got {text}"
        ) from None


class ShareDone(Exception):
    """Ends a stage on a worker that is not the chief. Only the chief writes the result."""
