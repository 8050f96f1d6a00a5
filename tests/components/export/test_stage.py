import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from components import evaluate
from components.core.errors import GateError
from components.core.files import read_json
from components.data.store import Dataset
from components.export import STAGE
from components.export.int8 import compare
from export import Classifier, lite, write_onnx
from export.latency import Latency
from tests.components import release
from tests.components.release import COLORS, TARGET, clean, make_export, make_run, rows, run_stage

OTHER_CLASSES = {"target": rows("train", 3, 0, 4) + rows("validation", 3, 0), "classes": (*COLORS, "pink")}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("run"))


def test_a_model_at_its_limits_is_exported_without_leftovers(run, tmp_path):
    (tmp_path / "saved_model").mkdir()
    (tmp_path / "saved_model/half").write_text("from a killed attempt")
    run_stage(STAGE, run, tmp_path, min_accuracy=0.75, max_parameters=21, max_latency_ms=1e6)
    assert {path.name for path in tmp_path.iterdir()} == {
        *("model.onnx", "saved_model", "model.json", "labels.txt", "reference.npz", "summary.json"),
        *("predict.py", "MODEL_CARD.md", "statistics.npz"),
        *("reference.png", "reference_input.png", "reference.json"),
    }
    assert not (tmp_path / "saved_model/half").exists()
    card = read_json(tmp_path / "model.json")
    assert card["classes"] == (tmp_path / "labels.txt").read_text().splitlines() == ["blue", "red", "green"]
    assert (card["test"]["accuracy"], card["int8"], card["provenance"]) == (15 / 18, None, release.PROVENANCE)
    assert read_json(tmp_path / "summary.json")["labels"] == {"source": 0, "target": 8}
    with np.load(tmp_path / "reference.npz") as reference:
        assert reference["images"].shape == (17, 8, 8, 3)  # all the training images, and no others
        again = Classifier(tmp_path / "model.onnx", threads=1)(reference["images"])
        np.testing.assert_array_equal(again, reference["probabilities"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"min_accuracy": 0.8}, r"0.7500 \(6 of 8 images\)"),  # the test split would pass, with 0.83
        ({"min_accuracy": 0.76}, "too few labels to be sure"),
        ({"require_verdict": "ship"}, r"(?s)the verdict is check.*Next: .*python -m pipeline"),
        ({"max_parameters": 20}, "21 parameters"),
        ({"max_latency_ms": 1e-6}, "95th percentile"),
        ({"max_megabytes": 0.0001}, "--max_megabytes"),
    ],
)
def test_a_model_past_a_limit_is_blocked(run, tmp_path, flags, message):
    with pytest.raises(GateError, match=message):
        run_stage(STAGE, run, tmp_path, **flags)
    assert not (tmp_path / "model.json").exists()


def test_a_gate_says_when_it_rests_on_few_labels(run, tmp_path):
    run_stage(STAGE, run, tmp_path, min_accuracy=0.1, require_verdict="check")
    assert read_json(tmp_path / "summary.json")["warnings"] == [
        "--min_accuracy=0.1 passed on 6 of 8 images. These are too few labels to be sure "
        "(95% interval 41% to 93%)."
    ]
    plenty = make_export(tmp_path / "plenty", {"min_accuracy": 0.5}, target=TARGET + clean("validation", 20))
    assert read_json(plenty / "summary.json")["warnings"] == []


def test_the_export_gives_the_calibrated_probabilities(tmp_path):
    target = clean("train") + clean("validation", 15) + rows("validation", 0, 1, 15) + clean("test", 20)
    folder = make_export(tmp_path, target=target + rows("test", 2, 0))
    metrics, data = read_json(tmp_path / "evaluate/metrics.json"), Dataset(tmp_path / "ingest")
    sure = Classifier(folder / "model.onnx")(data.subset("target", "test").take(size=release.SIZE)).max(1)
    assert metrics["calibration"]["temperature"] > 1.5
    assert sure[-1] == pytest.approx(metrics["target"]["mistakes"][0]["probability"], abs=1e-5)
    assert sure.mean() == pytest.approx(0.75, abs=0.1)  # the validation accuracy


def test_one_slow_timing_blocks_nothing(run, tmp_path, monkeypatch):
    timings = iter([Latency(9, 9, 1, "busy", 2), Latency(1, 2, 1, "idle", 1)])
    monkeypatch.setattr("components.selection.budget.measure_latency", lambda *_: next(timings))
    (folder := tmp_path / "export").mkdir()  # the timings are kept beside it
    run_stage(STAGE, run, folder, max_latency_ms=2)
    assert read_json(folder / "model.json")["latency"]["median_ms"] == 1


def test_a_wrong_file_is_blocked(run, tmp_path, monkeypatch):
    wrong = release.color_network((0, 1, 2))
    monkeypatch.setattr("components.export.stage.write_onnx", lambda _, path, *rest: write_onnx(wrong, path))
    with pytest.raises(GateError, match=r"model\.onnx differs from Keras"):
        run_stage(STAGE, run, tmp_path)


def test_tflite_gives_the_references_answers_and_passes_the_same_gate(run, tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp [1]").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    run_stage(STAGE, run, tmp_path, export_tflite=True)
    serve, _ = lite.load(tmp_path / "model.tflite")
    with np.load(tmp_path / "reference.npz") as reference:
        np.testing.assert_allclose(serve(reference["images"])[0], reference["probabilities"], atol=1e-5)
    wrong = release.color_network((0, 1, 2))
    monkeypatch.setattr(
        "components.export.stage.write_tflite", lambda _, path, decision: lite.write_tflite(wrong, path)
    )
    with pytest.raises(GateError, match=r"model\.tflite differs from Keras"):
        run_stage(STAGE, run, tmp_path, export_tflite=True)


@pytest.mark.parametrize("target", [release.hidden(TARGET), release.unlabeled(TARGET), clean("train")])
def test_a_floor_without_usable_labels_is_the_verdicts_bar(target, tmp_path):
    make_run(tmp_path, target=target)
    for stage in (evaluate.STAGE, STAGE):
        folder = run_stage(stage, tmp_path, min_accuracy=0.9)
    found = read_json(folder / "model.json")["verdict"]
    assert found["verdict"] == "check" and "to prove 90% takes at least 34" in found["reasons"][0]


def test_one_validation_label_does_not_overrule_the_test_labels(tmp_path):
    right, wrong = rows("validation", 0, 0), rows("validation", 0, 1)
    floor = {"min_accuracy": 0.8}
    assert make_export(tmp_path / "a", floor, target=clean("train") + wrong + clean("test", 10)).exists()
    with pytest.raises(GateError, match="refutes"):
        make_export(tmp_path / "b", floor, target=clean("train") + right + rows("test", 0, 1, 20))


def test_test_labels_that_refute_the_floor_block_the_export(tmp_path):
    with pytest.raises(GateError, match=r"50\.0%, which refutes --min_accuracy=0\.9"):
        make_export(
            tmp_path, {"min_accuracy": 0.9}, target=clean("train") + clean("test", 4) + rows("test", 0, 1, 12)
        )


def test_a_model_of_the_sources_classes_is_judged_on_the_source(tmp_path):
    data = OTHER_CLASSES | {"target": release.hidden(OTHER_CLASSES["target"])}
    folder = make_export(tmp_path, {"min_accuracy": 1}, **data)
    assert read_json(folder / "model.json")["domain"] == "source"


def test_a_line_break_in_a_name_shifts_no_class(tmp_path):
    folder = make_export(tmp_path, classes=("a\nb", "Äpfel", "c"), head=(0, 1, 2))
    assert (folder / "labels.txt").read_text("utf-8") == "a b\nÄpfel\nc\n"


@pytest.mark.parametrize(("target", "accuracy"), [(TARGET, 0.75), (release.hidden(TARGET), None)])
def test_int8_is_judged_without_hidden_labels(target, accuracy, tmp_path):
    folder = make_export(tmp_path, {"export_int8": True, "export_int8_tolerance": 0}, target=target)
    int8 = read_json(folder / "model.json")["int8"]
    assert (int8["accuracy"], int8["float_accuracy"]) == (accuracy, accuracy)
    assert (int8["agreement"], int8["bytes"]) == (1, (folder / "model.int8.onnx").stat().st_size)


def test_a_poor_int8_file_alone_is_withheld(run, tmp_path, monkeypatch):
    blind = release.color_network((2, 0, 1))
    blind.layers[2].kernel.assign(np.ones((1, 1, 3, 3)))
    monkeypatch.setattr("components.export.int8.write_int8", lambda _, path, images: write_onnx(blind, path))
    card = read_json(run_stage(STAGE, run, tmp_path, export_int8=True, export_tflite=True) / "model.json")
    assert list(card["withheld"]) == ["model.int8.onnx"] and card["int8"] is None
    assert "above --export_int8_tolerance=0.03" in card["withheld"]["model.int8.onnx"]
    files = {x.name for x in tmp_path.glob("model.*")}
    assert files == {"model.json", "model.onnx", "model.tflite", "model.int8.tflite"}


def test_the_integer_file_has_no_float_and_names_its_outputs(run, tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp [1]").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    run_stage(STAGE, run, tmp_path, export_int8=True, export_tflite=True)
    for name in ("model.tflite", "model.int8.tflite"):
        interpreter = Interpreter(str(tmp_path / name))
        assert [each["name"] for each in interpreter.get_output_details()] == ["probabilities", "label"]
    assert {np.dtype(each["dtype"]).kind for each in interpreter.get_tensor_details()} <= set("iub")
    images = Dataset(run / "ingest").subset("target", "train").take(size=release.SIZE)
    (found, labels), exact = lite.load(tmp_path / name)[0](images), Classifier(tmp_path / "model.onnx")
    assert labels.tolist() == exact.decide(images)[1].tolist()
    np.testing.assert_allclose(found, exact(images), atol=0.03)


def test_every_format_rejects_alike_unless_told_not_to(tmp_path):
    many = {"source": clean("train", 12) + clean("test"), "target": clean("train", 12) + clean("test")}
    run, strange = make_run(tmp_path, **many), np.zeros((2, release.SIZE, release.SIZE, 3), np.uint8)
    strange[1, 1:] = 255
    images = np.concatenate([strange, Dataset(run / "ingest").subset("target", "train").take(size=8)[6::12]])
    for reject in (True, False):
        run_stage(evaluate.STAGE, run, reject=reject)
        folder = run_stage(STAGE, run, export_int8=True, export_tflite=True, export_int8_tolerance=1)
        assert read_json(folder / "model.json")["decision"]["rejects"] == reject
        for file in ("model.onnx", "model.int8.onnx", "model.tflite", "model.int8.tflite"):
            decide = lite.load(folder / file)[0] if "lite" in file else Classifier(folder / file).decide
            labels = decide(images)[1]
            assert (labels[:2] < 0).tolist() == [reject] * 2 and labels[2:].tolist() == [1, 2, 0], file


def test_int8_is_judged_by_its_largest_loss():
    few = compare(np.array([0, -1, -1, -1]), np.array([0, 1, 1, 1]), np.array([0, 1, 0, 0]), {})
    assert (few["judged_by"], few["drop"], few["accuracy"]) == ("agreement", 0.5, 1)
    # Missing a rare class changes few answers, and no label need show it.
    exact, int8 = np.arange(1000) < 40, np.arange(1000) < 27
    rare = compare(np.full(1000, -1), exact.astype(int), int8.astype(int), {1: "crack"})
    assert (rare["judged_by"], rare["drop"], rare["agreement"]) == ("answers of 'crack'", 0.3, 0.987)
