"""The peer's environment, and a contender's process, which answers each line of input with one of JSON."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

OUR_ALLOCATOR = ("env", "MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={2**31 - 1}", "MALLOC_ARENA_MAX=1")
_PACKAGES = (["torch==2.13.0", "transformers==5.27.1", "timm", "numpy"], ["--no-deps", "xautodl==1.0.0"])
Result = dict[str, Any]


def peer_python(folder: Path) -> Path:
    python = folder / "bin" / "python"
    probe = [str(python), "-c", "import timm, transformers, xautodl"]
    if not python.exists() or subprocess.run(probe, check=False).returncode:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in _PACKAGES:
            subprocess.run([python, "-m", "pip", "install", *packages], check=True, stdout=sys.stderr)
    return python


def take_turn(command: list[str], setup: Result, requests: Sequence[Any]) -> list[Result]:
    with subprocess.Popen(
        [*command, json.dumps(setup)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as worker:
        return [_ask(worker, request) for request in requests]


def _ask(worker: subprocess.Popen[str], request: Any) -> Result:
    assert worker.stdin and worker.stdout
    print(json.dumps(request), file=worker.stdin, flush=True)
    if not (reply := worker.stdout.readline()):
        sys.exit(f"This contender failed: {worker.args!r}")
    return json.loads(reply)
