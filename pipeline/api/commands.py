"""A command in a process of its own, with its progress shown here and its failure raised."""

import io
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.core import console
from components.core.files import read_json_lines
from pipeline.engine import child, entry

_LAST_WORDS = 2000  # characters of a crashed command's output


def run(values: Mapping[str, Any], module: str | None = None) -> dict[str, str]:
    """Returns what it has told its parent."""
    with tempfile.TemporaryDirectory(prefix="adaptnas-") as scratch:
        file, output = Path(scratch, "news"), ""
        file.touch()
        variables = {child.NEWS: str(file), console.WATCHED: "1"}
        with child.start(values, subprocess.PIPE, variables, module=module) as process:
            assert process.stdout
            for line in io.TextIOWrapper(process.stdout, "utf-8", "replace", newline=""):
                print(line, end="", file=sys.stderr, flush=True)
                output = (output + line)[-_LAST_WORDS:]
            status = process.wait()
        news = {key: text for line in read_json_lines(file) for key, text in line.items()}
    if status:
        raise entry.failure(status, news.get("error", f"It ended with status {status}, after:\n{output}"))
    return news
