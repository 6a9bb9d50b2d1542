"""Files that a release stored must open in every later one. Never regenerate those in released/."""

import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf

from deepspeech_tf import DecoderConfig, Recognizer, TrainConfig, export, train
from deepspeech_tf.acoustic import Export
from deepspeech_tf.artifacts.checkpoints import read_best
from deepspeech_tf.artifacts.export_folder import find_version
from deepspeech_tf.artifacts.onnx_files import all_graphs
from deepspeech_tf.encoders import OWN_ENCODERS, build_model
from deepspeech_tf.loading import frozen_encoder
from deepspeech_tf.loading.schedule import PlanStart
from deepspeech_tf.settings import settings_of
from deepspeech_tf.training.resolver import Origins, read_config, run_config
from deepspeech_tf.training.run_data import read_run_data
from deepspeech_tf.training.state import RunState
from tests.support import runs, tones

RELEASED = Path(__file__).with_name("released")
RELEASED_ENCODERS = {"deep_speech_2", "conformer"}
SYMBOLS = {
    "respelt": [" ", "a", "b", "ab", "c", "d", "é"],
    "conformer_subwords": ["ab", "de", "e", "a", "b", "c", "d", " "],
}
VARIANTS = [
    (path.name, name.partition("/")[0])
    for path in sorted(RELEASED.glob("*-variants.zip"))
    for name in zipfile.ZipFile(path).namelist()
    if name.endswith("/expected.npz")
]
EXPORTS = [
    (path.name, name.removesuffix(".npz"))
    for path in sorted(RELEASED.glob("*-pretrained-onnx.zip"))
    for name in zipfile.ZipFile(path).namelist()
    if name.endswith(".npz")
]


@pytest.fixture(params=VARIANTS, ids="/".join)
def variant(request, tmp_path, monkeypatch):
    """One kind of model, which released/write_variants.py stored with what it computed."""
    archive, name = request.param
    zipfile.ZipFile(RELEASED / archive).extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(frozen_encoder, "fastest_precision", lambda width: "float32")
    return tmp_path / name


@pytest.fixture(params=sorted(path.name for path in RELEASED.glob("format-?.zip")))
def release(request, tmp_path):
    zipfile.ZipFile(RELEASED / request.param).extractall(tmp_path)
    return tmp_path


def test_its_checkpoint_still_computes_what_its_export_does(release):
    clip = tones.synthesize("bad ace")
    old, new = (
        Recognizer(path).transcribe(clip)
        for path in (release / "export", export(release / "run", release / "new"))
    )
    assert old.text == new.text == "bad ace"
    np.testing.assert_allclose(
        *([word.confidence for word in t.words] for t in (old, new)), atol=1e-4
    )


def test_its_run_resumes_from_its_config(release, tone_corpus, caplog):
    saved = json.loads((release / "run/config.json").read_text())
    del saved["format_version"]
    last = saved["max_steps"]
    places = {
        "train_files": tone_corpus,
        "dev_files": tone_corpus,
        "checkpoint_dir": release / "run",
    }
    train(TrainConfig(**saved | places | {"max_steps": last + 1, "log_steps": 1}))
    assert not caplog.text.count("WARNING")
    assert runs.steps(release / "run")[-1] == last + 1 and runs.series(release / "run")[-1] < 1


def test_its_run_keeps_its_text_rules_whatever_the_alphabet_file_now_implies(release, tmp_path):
    corpus = tones.write_corpus(tmp_path / "corpus", ["ab e"])
    corpus.write_text(corpus.read_text().replace("ab e", "[ab] e-"))
    alphabet = tmp_path / "alphabet.txt"
    alphabet.write_text("\n".join(" -abcde"))
    places = {"train_files": corpus, "dev_files": corpus, "alphabet_config_path": alphabet}
    saved = read_best(release / "run").spec
    inputs = read_run_data(
        Origins(run_config(checkpoint_dir=release / "run", **places), saved), is_chief=False
    )
    assert inputs.spec.text == saved.text
    assert [inputs.train.utterances[0].text, inputs.dev_utterances[0].text] == ["ab e"] * 2


def test_each_kind_of_checkpoint_and_export_gives_its_pinned_output(variant):
    expected, checkpoint = np.load(variant / "expected.npz"), read_best(variant / "run")
    audio, spec = expected["audio"], checkpoint.spec
    model = build_model(spec.model, spec.classes).with_weights(checkpoint.inference_weights)
    found, _ = model.log_probabilities(tf.constant(audio[None]), tf.constant([len(audio)]))
    np.testing.assert_allclose(found[0], expected["log_probs"], atol=1e-4)

    path = expected["log_probs"].argmax(axis=1)
    symbols = SYMBOLS.get(variant.name, " abcde")
    labels = [a for a, b in zip(path, [-1, *path], strict=False) if a not in (b, len(symbols))]
    words = "".join(symbols[label] for label in labels).split()
    recognizer = Recognizer(variant / "export")
    assert recognizer.transcribe(audio).text.split() == words
    if spec.model.can_stream:
        stream = recognizer.stream()
        stream.feed(audio)
        assert stream.finish().text.split() == words


def test_its_migration_leaves_no_setting_to_a_default_that_may_change(variant):
    checkpoint = read_best(variant / "run")
    stored = read_config(variant / "run")
    # No stored run can use an encoder that came after its release.
    later = [OWN_ENCODERS[name].flags for name in OWN_ENCODERS.keys() - RELEASED_ENCODERS]
    idle = {setting.name for group in filter(None, later) for setting in settings_of(group)}
    assert stored.keys() | idle == vars(TrainConfig(checkpoint_dir=variant / "run")).keys()
    for stored, kind in ((checkpoint.state, RunState), (checkpoint.state["plan"], PlanStart)):
        assert stored.keys() == {field.name for field in dataclasses.fields(kind)}


def test_each_kind_of_run_resumes_with_its_pinned_losses(variant, caplog):
    losses = np.load(variant / "expected.npz")["losses"]
    stored_steps = runs.steps(variant / "run")[-1]
    train(TrainConfig(checkpoint_dir=variant / "run", max_steps=stored_steps + len(losses)))
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert all("--mel_bins has no effect" in warning for warning in warnings)
    np.testing.assert_allclose(runs.series(variant / "run")[-len(losses) :], losses, rtol=1e-4)


@pytest.mark.parametrize("name", ["float", "int8"])
@pytest.mark.parametrize(
    "archive", sorted(path.name for path in RELEASED.glob("format-?-onnx.zip"))
)
def test_its_onnx_export_gives_its_pinned_words_with_its_own_decoder(archive, name, tmp_path):
    zipfile.ZipFile(RELEASED / archive).extractall(tmp_path)
    clip, recognizer = tones.synthesize("bad cab"), Recognizer(tmp_path / name)
    transcript, stream = recognizer.transcribe(clip), recognizer.stream()
    stream.feed(clip)
    assert transcript.text == stream.finish().text == "bed cab"
    found = [(word.start, word.end, word.confidence) for word in transcript.words]
    np.testing.assert_allclose(found, np.load(tmp_path / f"{name}.npy"), atol=1e-3)
    assert (
        Recognizer(tmp_path / name, DecoderConfig(lm_path=None)).transcribe(clip).text == "bad cab"
    )


@pytest.mark.parametrize(("archive", "name"), EXPORTS)
def test_its_int8_and_imported_exports_give_their_pinned_output(archive, name, tmp_path):
    zipfile.ZipFile(RELEASED / archive).extractall(tmp_path)
    expected, version = np.load(tmp_path / f"{name}.npz"), find_version(tmp_path / name)
    runtime = Export(version).load("cpu")
    [found] = runtime.log_probs([expected["audio"]])
    # Another processor may round an activation to the next integer.
    np.testing.assert_allclose(found, expected["log_probs"], atol=0.03 if "int8" in name else 1e-4)
    assert Export(version).decoder.hot_words == (
        ("bad:5",) if name == "imported_saved_model" else ()
    )


@pytest.mark.parametrize(("archive", "name"), [each for each in EXPORTS if "int8" in each[1]])
def test_its_int8_products_load_in_a_form_that_cannot_overflow(
    archive, name, tmp_path, monkeypatch
):
    """Without VNNI, x86 overflows only where one side is signed, and then has no zero point."""
    zipfile.ZipFile(RELEASED / archive).extractall(tmp_path)
    loaded, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *given: loaded.append(given[0]) or session(*given)
    )
    Recognizer(tmp_path / name)
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(loaded[0])).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    products = [n for g in all_graphs(graph) for n in g.node if n.op_type == "MatMulInteger"]
    assert {types[node.input[1]] for node in products} == {onnx.TensorProto.UINT8}
