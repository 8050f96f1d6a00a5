"""`predict` beside a plain loop of Pillow and onnxruntime, and `serve` beside `predict`.

    python -m benchmarks.serving EXPORT FOLDER [FOLDER ...]

The contenders take turns on each folder's files. Commands are timed whole, with their start. The server is
timed once it runs, under 16 clients on the same cores, and so against `predict` less its start.
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from components.core.text import table

_CLIENTS, _TURNS, _FORM = 16, 3, 16
_LOOP = """
import pathlib, sys
import numpy as np, onnxruntime
from PIL import Image
session = onnxruntime.InferenceSession(sys.argv[1] + "/model.onnx")
side = session.get_inputs()[0].shape[1]
for file in sorted(pathlib.Path(sys.argv[2]).iterdir()):
    image = Image.open(file).convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
    probabilities, label = session.run(None, {"images": np.asarray(image)[None]})
    print(file, label[0], probabilities.max())
"""


def seconds(*arguments: object) -> float:
    started = time.monotonic()
    subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - started


def request(files: list[Path]) -> bytes:
    kind, body = b"image/jpeg", files[0].read_bytes()
    if len(files) > 1:
        start = b'--part-b0undary\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
        body = b"".join(start + file.read_bytes() + b"\r\n" for file in files) + b"--part-b0undary--\r\n"
        kind = b"multipart/form-data; boundary=part-b0undary"
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"
    return head % (kind, len(body)) + body


async def served(port: int, files: list[Path], each: int) -> float:
    """Bare sockets, since an HTTP library would take more of the cores than the server does."""
    requests = (request(files[at : at + each]) for at in range(0, len(files), each))

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for content in requests:
            writer.write(content)
            head = await reader.readuntil(b"\r\n\r\n")
            if not head.startswith(b"HTTP/1.1 200"):
                sys.exit(head.decode())
            await reader.readexactly(int(head.lower().partition(b"content-length:")[2].split()[0]))
        writer.close()

    started = time.monotonic()
    await asyncio.gather(*(client() for _ in range(_CLIENTS)))
    return time.monotonic() - started


def row(export: Path, folder: Path, port: int, server: psutil.Process) -> tuple[str, ...]:
    files, turns, memory = sorted(folder.iterdir()), [], []
    for _ in range(_TURNS):
        ours, start = (seconds("-m", "pipeline.predict", f"--model={export}", x) for x in (folder, files[0]))
        loop = seconds("-c", _LOOP, export, folder)
        alone, forms = (asyncio.run(served(port, files, each)) for each in (1, _FORM))
        turns.append((len(files) / ours, loop / ours, (ours - start) / alone, (ours - start) / forms))
        memory.append(f"{server.memory_info().rss / 1e6:.0f}")
    figures = (f"{statistics.median(x):.2f} ({min(x):.2f} to {max(x):.2f})" for x in zip(*turns, strict=True))
    return folder.name, *figures, ", ".join(memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("export", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    given = parser.parse_args()
    command = [sys.executable, "-m", "pipeline.serve", f"--model={given.export}", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            port = urlsplit(server.stderr.readline().rpartition(" at ")[2]).port or 0
            rows = [row(given.export, x, port, psutil.Process(server.pid)) for x in given.folders]
        finally:
            server.terminate()
    header = (
        "files",
        "predict, a second",
        "over the loop",
        "server over predict",
        "in forms of 16",
        "its MB",
    )
    print(table([header, *rows]))


if __name__ == "__main__":
    main()
