import json

import pytest

from components.core.errors import InputError
from components.core.files import read_json
from components.core.shared_options import SeedOptions
from components.core.stage import Context, Settings
from components.derive import STAGE, DeriveOptions
from models import PUBLISHED


def settings(genotype, seed=0):
    return Settings({DeriveOptions: DeriveOptions(genotype), SeedOptions: SeedOptions(seed)})


def derive(folder, genotype, seed=0):
    STAGE.run(Context(settings(genotype, seed), folder, {}))
    return read_json(folder / "genotype.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_passed_on_and_known_by_its_content(tmp_path, encoding):
    path = tmp_path / "cell.json"
    path.write_text(json.dumps(PUBLISHED["gdas"].to_dict(), indent=4), encoding)
    assert derive(tmp_path, str(path)) == derive(tmp_path, "gdas") == PUBLISHED["gdas"].to_dict()
    digests = [STAGE.outside_inputs(settings(name), tmp_path) for name in (str(path), "gdas", "drnas")]
    assert digests[0] == digests[1] != digests[2]


def test_a_random_cell_follows_the_seed(tmp_path):
    assert derive(tmp_path, "random", 1) == derive(tmp_path, "random", 1) != derive(tmp_path, "random", 2)


def test_a_bad_genotype_is_refused_before_any_work(tmp_path):
    (tmp_path / "cell.json").write_text("Genotype(normal=[])")
    for name, message in (
        ("darts", "must be one of adaptnas, darts_v2"),
        (tmp_path / "cell.json", "not a genotype"),
    ):
        with pytest.raises(InputError, match=message):
            STAGE.outside_inputs(settings(str(name)), tmp_path)
