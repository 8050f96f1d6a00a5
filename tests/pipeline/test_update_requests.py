"""Which commands begin an update, stay one, or train anew. Nothing is trained here."""

import shutil

import pytest
from msgspec.structs import replace

from pipeline.engine import migrate, updates
from pipeline.engine.folder import RunFolder
from pipeline.engine.request import resolve
from tests.pipeline.real import write_domains
from tests.pipeline.test_stored_run import ARCHIVE


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    write_domains(tmp_path / "data")
    migrate.upgrade(folder := RunFolder(tmp_path / "finished"))
    return folder


def parent_of(folder, **flags):
    data = {name: str(folder.path.parent / f"data/{name}.npz") for name in ("source", "target")}
    given = {**flags, **data, "workdir": str(folder.path)}
    return updates.settled(resolve(given), given, folder.cache).saved.parent


@pytest.mark.parametrize(
    ("flags", "parent"),
    [({}, None), ({"export_int8": True}, None), ({"max_minutes": 5}, 1), ({"update_share": 1}, 1)],
)
def test_an_update_without_new_data_never_trains_from_scratch(folder, flags, parent):
    assert parent_of(folder, update=True, **flags) == parent


@pytest.mark.parametrize(
    ("flags", "parent"),
    [({}, 1), ({"export_int8": True}, 1), ({"max_parameters": 900}, None), ({"max_minutes": 60}, None)],
)
def test_the_whole_command_chooses_the_network_anew_under_other_limits(folder, flags, parent):
    folder.save(saved := replace(folder.saved(), parent=1))
    assert parent_of(folder, **{**saved.flags, "preset": saved.preset, **flags}) == parent
