"""A required recall and "none of these", from evaluate to every way of using the export."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import adaptnas
from components import evaluate, export, ingest, report
from components.core.errors import GateError
from components.core.files import read_json
from components.data.store import Dataset
from components.quality import familiarity
from export import Classifier, ParityError, check_parity, lite, write_onnx, write_saved_model
from export.decision import Decision, contrast
from pipeline import evaluate as evaluate_command
from pipeline import predict
from tests.components import release
from tests.components.export.test_docs import standalone
from tests.components.release import COLORS


def pictures(count, seed, faint=0.0):
    """Noise with a tint, in which a share of the red ones look slightly more green."""
    rng = np.random.default_rng(seed)
    tints = rng.uniform(40, 90, (count, 1)) * np.eye(3)[np.arange(count) % 3] + rng.uniform(0, 30, (count, 3))
    hard = (np.arange(count) % 3 == 0) & (rng.random(count) < faint)
    tints[hard, 1] = tints[hard, 0] + rng.uniform(3, 10, hard.sum())
    return (rng.uniform(0, 100, (count, 8, 8, 3)) + tints[:, None, None]).astype(np.uint8)


def save(folder, images, labeled=True):
    for index, pixels in enumerate(images):
        path = Path(folder, COLORS[index % 3] * labeled, f"{index:03}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return str(folder)


def finished(root, target, **flags):
    run = release.make_run(root / "run", head=(0, 1, 2))
    shutil.rmtree(run / "ingest")
    source = save(root / "source", pictures(90, 0))
    release.run_stage(ingest.STAGE, run, source=source, target=target, pretrained="none", image_size=8)
    for stage in (evaluate.STAGE, export.STAGE):
        release.run_stage(stage, run, **flags)
    return run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("decision")
    flags = {"min_recall": "red:0.9", "export_int8": True, "export_int8_tolerance": 1, "export_tflite": True}
    return finished(root, save(root / "target", pictures(900, 1, faint=0.4)), **flags)


BLANK, STRANGE = np.full((8, 8, 3), 90, np.uint8), (pictures(1, 5)[0] // 4) | np.uint8([192, 0, 192])
FRESH = pictures(300, 2, faint=0.4)
MIXED = np.stack([*FRESH[:30], BLANK, STRANGE])


def test_the_recall_holds_on_fresh_images_where_the_likeliest_class_misses_it(run):
    model = adaptnas.load(run)
    answers = np.array(model.predict(FRESH))
    assert np.mean(model.probabilities(FRESH[::3]).argmax(1) == 0) < 0.7
    assert np.mean(answers[::3] == "red") >= 0.9 and np.mean(answers[1::3] == "green") > 0.8
    assert np.mean(np.equal(answers, None)) <= 0.02 and model.predict([BLANK, STRANGE]) == [None, None]
    facts = read_json(run / "evaluate/metrics.json")["required"]["red"]
    assert facts["found"] >= 0.9 * facts["count"] > 0 and facts["fitted_on"]["domain"] == "target"
    assert "set to find 90.0% of red" in (run / "export/MODEL_CARD.md").read_text("utf-8")
    assert (
        "Recall of red, on test labels" in (release.run_stage(report.STAGE, run) / "index.html").read_text()
    )


def test_every_way_of_using_the_export_gives_the_same_answers(run, tmp_path, capsys):
    folder, files = run / "export", save(tmp_path / "mixed", MIXED, labeled=False)
    probabilities, labels = Classifier(folder / "model.onnx").decide(MIXED)
    assert {-1, 0, 1, 2} == set(labels) and (labels[:30] != probabilities[:30].argmax(1)).any()
    served = tf.saved_model.load(str(folder / "saved_model")).signatures["serving_default"](images=MIXED)
    assert (
        served["label"].numpy().tolist()
        == lite.load(folder / "model.tflite")[0](MIXED)[1].tolist()
        == labels.tolist()
    )
    assert Classifier(folder / "model.int8.onnx").decide(MIXED)[1].tolist() == labels.tolist()
    assert predict.main([f"--model={folder}", "--all_probabilities", files]) == 0
    ours = list(csv.reader(capsys.readouterr().out.splitlines()))
    assert ours == list(csv.reader(standalone(folder, "--all_probabilities", "--threads=1", files)))
    assert [row[1] for row in ours[1:]] == [(*COLORS, "")[label] for label in labels]


def test_a_threshold_gives_what_its_table_says_and_spares_the_required_recall(run, capsys):
    data = Dataset(run / "ingest")
    files = [data.paths("target")[row] for row in data.subset("target", "test").rows]
    metrics = read_json(run / "evaluate/metrics.json")
    row = next(each for each in metrics["target"]["coverage"] if each["threshold"] == 0.9)
    assert predict.main([f"--model={run}", "--min_probability=0.9", *files]) == 0
    answers = [
        (Path(x["path"]).parent.name, x["label"])
        for x in csv.DictReader(capsys.readouterr().out.splitlines())
    ]
    assert answers.count(("red", "red")) == metrics["required"]["red"]["found"]
    assert sum(bool(given) for _, given in answers) == row["count"] < len(files)


def test_among_many_features_an_odd_direction_is_strange_at_any_distance(tmp_path):
    rng, images = np.random.default_rng(0), pictures(200, 0)
    axes = rng.normal(size=(10, 300))
    source, target, fresh = rng.normal(size=(3, 200, 10)) @ axes + rng.normal(size=(3, 200, 300))
    found = familiarity.fitted([source, target], np.arange(400), fresh[:0], contrast(images), 2)
    odd = rng.normal(size=(200, 300))
    assert (found.distances(odd) < found.reach).mean() > 0.9
    assert found.rejected(images, odd).all() and found.rejected(images, fresh).mean() < 0.04
    model, plain = release.color_network((0, 1, 2)), Decision.plain(3, 3)
    narrow = Decision(plain.weights, plain.center, np.eye(3)[:, :1], most_left=0.6)
    write_onnx(model, tmp_path / "model.onnx", decision=narrow)
    write_saved_model(model, tmp_path / "saved", decision=narrow)
    check_parity(model, images[:17], tmp_path / "model.onnx", tmp_path / "saved", decision=narrow)
    assert Classifier(tmp_path / "model.onnx").decide(images[:3])[1].tolist() == [0, -1, -1]


def test_a_file_with_another_decision_fails_the_parity_check(tmp_path):
    model, plain = release.color_network((0, 1, 2)), Decision.plain(3, 3)
    write_onnx(model, tmp_path / "model.onnx", decision=plain)
    check_parity(model, MIXED[-17:], tmp_path / "model.onnx", decision=plain)
    for other in (
        Decision(np.array([99, 1, 1]), plain.center, plain.axes),
        Decision(plain.weights, plain.center, plain.axes, least_contrast=2),
    ):
        with pytest.raises(ParityError, match="other labels"):
            check_parity(model, MIXED[-17:], tmp_path / "model.onnx", decision=other)


def test_test_labels_set_nothing_but_can_refute_the_recall(tmp_path):
    save(tmp_path / "target/train", pictures(300, 1))
    save(tmp_path / "target/test", pictures(150, 2, faint=0.9))
    with pytest.raises(GateError, match=r"of 'red'.*below the 0\.9 of --min_recall"):
        finished(tmp_path, str(tmp_path / "target"), min_recall="red:0.9")
    assert read_json(tmp_path / "run/evaluate/metrics.json")["required"]["red"]["weight"] == 1


def test_without_labels_the_model_is_exported_with_check_and_the_price_of_proof(tmp_path):
    run = finished(tmp_path, save(tmp_path / "target", pictures(90, 1), labeled=False), min_recall="red:0.9")
    found = read_json(run / "export/model.json")["verdict"]
    assert found["verdict"] == "check" and "at least 34 test labels of 'red'" in str(found["reasons"])


def test_a_batch_with_a_fifth_of_strangers_has_drifted_and_every_mistake_is_listed(run, tmp_path, capsys):
    save(tmp_path / "batch", np.stack([*FRESH[1:41], *[STRANGE] * 10]))
    page = tmp_path / "page.html"
    assert evaluate_command.main([f"--model={run}", "--json", f"--page={page}", str(tmp_path / "batch")]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["none_of_these"], found["drift"]) == (10, True) and "10 of the 50" in found[
        "drift_reasons"
    ][0]
    assert len(found["mistakes"]) == 50 - found["correct"] > 40
    assert all(
        text in page.read_text()
        for text in (str(run), f">{COLORS[49 % 3]}/049.png<", f"All {len(found['mistakes'])} mistakes")
    )


def test_a_heat_map_is_hottest_on_what_decides(run, tmp_path):
    image = pictures(3, 3)[2] // 3
    image[1:4, 5:8, 1] = 255
    image[1:4, 5:8, 2] = 0
    model = adaptnas.load(run)
    assert model.probabilities(image).argmax() == 1
    [heat] = model.explain(image)
    assert (heat[1:4, 5:8] >= np.quantile(heat, 0.85)).all() and (heat.min(), heat.max()) == (0, 1)
    np.testing.assert_allclose(model.embed(image), [image.mean((0, 1)) / 255], 1e-5)
    files = save(tmp_path / "a", MIXED[:1]), save(tmp_path / "b", MIXED[:1])
    assert predict.main([f"--model={run}", f"--explain={tmp_path / 'maps'}", *files]) == 0
    assert {path.name for path in (tmp_path / "maps").iterdir()} == {"000.heat.png", "000.heat-2.png"}
    assert predict.main([f"--model={run}", f"--explain={tmp_path / 'a/maps'}", *files]) == 2
