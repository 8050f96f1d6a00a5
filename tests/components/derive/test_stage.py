import json

import numpy as np
import pytest

from components.core.errors import InputError
from components.core.files import read_json, write_json
from components.core.stage import Context, Settings
from components.derive import STAGE
from models import PUBLISHED, Genotype
from models.cells.genotype import candidate_edges
from models.cells.operations import COMPACT_SPACE


def settings(genotype, seed=0, rivals=None, **space):
    own = {"genotype": genotype, "derive_rivals": rivals, "seed": seed}
    return Settings(own | {f"search_{name}": value for name, value in space.items()})


def derive(folder, *options, **space):
    STAGE.run(Context(settings(*options, **space), folder, {"search": folder}))
    return read_json(folder / "genotype.json")


def searched(folder, operations, nodes=2):
    normal, reduce = (
        np.random.default_rng(0).normal(size=(2, len(candidate_edges(nodes)), len(operations))).tolist()
    )
    write_json(folder / "architecture.json", {"operations": operations, "normal": normal, "reduce": reduce})
    derived = Genotype.from_dict(derive(folder, None))
    return derived, [(each["origin"], Genotype.from_dict(each)) for each in read_json(folder / "rivals.json")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_passed_on_and_known_by_its_content(tmp_path, encoding):
    path = tmp_path / "cell.json"
    path.write_text(json.dumps(PUBLISHED["gdas"].to_dict(), indent=4), encoding)
    assert derive(tmp_path, str(path)) == derive(tmp_path, "gdas") == PUBLISHED["gdas"].to_dict()
    digests = [STAGE.outside(settings(name), tmp_path, {}) for name in (str(path), "gdas", "drnas")]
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
            STAGE.outside(settings(str(name)), tmp_path, {})


def test_a_random_cell_and_its_rivals_come_from_the_searchs_space(tmp_path):
    space = {"nodes": 3, "operations": "avg_pool_3x3,conv_3x3"}
    cells = [derive(tmp_path, "random", 0, 4, **space), *read_json(tmp_path / "rivals.json")]
    cells = set(map(Genotype.from_dict, cells))
    assert len(cells) == 5
    assert all(each.nodes == 3 and each.operations <= {"avg_pool_3x3", "conv_3x3"} for each in cells)


def test_a_given_cell_has_no_rivals(tmp_path):
    derive(tmp_path, "gdas", 0, 4)
    assert not (tmp_path / "rivals.json").exists()


def test_a_searched_cell_meets_chains_likely_cells_and_a_published_one(tmp_path):
    derived, rivals = searched(tmp_path, COMPACT_SPACE)
    assert len({derived, *(cell for _, cell in rivals)}) == 6
    assert {origin for origin, _ in rivals} == {"chain", "likely", "published"}
    assert rivals[0][1].normal[1::2] == rivals[0][1].reduce[1::2] == (("conv_3x3", 1), ("conv_3x3", 2))


@pytest.mark.parametrize(
    "operations", [("skip_connect", "dil_conv_3x3"), ("none", "max_pool_3x3", "skip_connect")]
)
def test_rivals_keep_to_a_narrowed_space(tmp_path, operations):
    assert all(cell.operations <= set(operations) for _, cell in searched(tmp_path, operations)[1])
