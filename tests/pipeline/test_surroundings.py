"""Machines and settings that were made for something else."""

import errno
import shutil
import socket
import subprocess
import sys
import warnings

import pytest

import adaptnas
from components.core import files, text
from components.core.errors import InputError
from pipeline.engine import entry, sockets
from tests.components.data.samples import folder, ingest
from tests.pipeline.real import ROOT, TINY, finish, start, write_domains

ON_A_SHARE = """
import errno, os, sys
def refusing(real):
    def call(path, *rest, **named):
        if any("share" in str(each) for each in (path, *rest)):
            raise OSError(errno.EPERM, "not permitted", str(path))
        return real(path, *rest, **named)
    return call
for name in ("chmod", "link", "symlink", "utime"):
    setattr(os, name, refusing(getattr(os, name)))
os.statvfs = lambda path: os.statvfs_result((4096, 4096, *[0] * 7, 255))
from pipeline import run
sys.exit(run.main())
"""
WITHOUT_FLOCK = """
import errno, fcntl, os, pathlib, sys
from components.core import files
def flock(*given):
    raise OSError(errno.ENOLCK, "no locks")
fcntl.flock, files.LEASE_SECONDS = flock, 0.5
lock = files.exclusively(pathlib.Path(sys.argv[1]), "taken")
os._exit(0)
"""


@pytest.mark.slow
def test_a_run_heeds_neither_a_shares_limits_nor_other_projects_settings(tmp_path):
    (settings := tmp_path / "keras.json").write_text(
        theirs := '{"image_data_format": "channels_first", "floatx": "float16"}'
    )
    variables = {"KERAS_HOME": str(tmp_path), "MPLBACKEND": "module://absent.backend"}
    workdir = tmp_path / "share [v2]/run*"
    finish(start(*TINY, *write_domains(tmp_path), f"--workdir={workdir}", code=ON_A_SHARE, **variables))
    assert len(adaptnas.load(workdir).classes) == 2 and settings.read_text() == theirs


def test_where_there_is_no_flock_a_lock_still_holds_and_ends_with_its_process(tmp_path, monkeypatch):
    def flock(*given):
        raise OSError(errno.ENOLCK, "no locks")

    subprocess.run([sys.executable, "-c", WITHOUT_FLOCK, tmp_path / "lock"], cwd=ROOT, check=True)
    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(files, "LEASE_SECONDS", 0.5)
    with files.exclusively(tmp_path / "lock", "taken"):
        other = subprocess.run(
            [sys.executable, "-c", WITHOUT_FLOCK, tmp_path / "lock"],
            cwd=ROOT,
            capture_output=True,
            check=False,
        )
        assert b"InputError: taken" in other.stderr


def test_a_disk_without_a_size_is_not_full(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    for total, free in ((0, float("inf")), (100, 0)):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, total=total: usage._replace(total=total, free=0))
        assert files.free_bytes(tmp_path) == free


def test_a_librarys_warning_does_not_reach_the_console(recwarn, monkeypatch):
    monkeypatch.setattr(sys, "warnoptions", [])
    assert entry.command(lambda argv: warnings.warn("few members", stacklevel=1))([]) == 0 and not recwarn


def test_a_class_that_is_never_tested_is_named(tmp_path):
    source = folder(tmp_path / "source", {"ant": 12, "bee": 12, "yak": 1}, first=100)
    found = ingest(tmp_path / "ingest", source, folder(tmp_path / "target", {"": 8})).summary.warnings
    assert [x.rpartition(": ")[2] for x in found if "no test image" in x] == ["'yak'."]


def test_commands_are_quoted_for_windows_there(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    found = text.command("run", "--stage=all", r"--workdir=C:\my runs\a", "--source=it's $1")
    assert found == r"""python -m pipeline.run --stage=all "--workdir=C:\my runs\a" '--source=it''s $1'"""


def test_a_port_is_not_shared(monkeypatch):
    with (
        sockets.listening(sockets.LOOPBACK, 0) as (server, _),
        pytest.raises(InputError, match="cannot be used"),
    ):
        sockets.listening(sockets.LOOPBACK, server.getsockname()[1]).__enter__()
    monkeypatch.setattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_KEEPALIVE, raising=False)  # as on Windows
    with sockets.listening(sockets.LOOPBACK, 0) as (server, _):
        assert server.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
