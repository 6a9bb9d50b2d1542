"""Each encoder and front end as ONNX, beside its SavedModel."""

import dataclasses
import sys

import numpy as np
import onnx
import pytest
import tensorflow as tf

from deepspeech_tf import TrainConfig, UserError, export
from deepspeech_tf.acoustic import Export
from deepspeech_tf.artifacts.onnx_files import all_graphs, open_session
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.converting import graph as conversion
from deepspeech_tf.converting import weights
from deepspeech_tf.encoders import build_model
from deepspeech_tf.exporting.export import ExportConfig, ModelToExport, publish_version
from deepspeech_tf.exporting.onnx import writing
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.training.resolver import choose_encoder
from tests.support.models import CHUNKED, CONFORMER, SMALL, TWO_D, randomize
from tests.support.pretrained import tiny_model
from tests.support.tones import STREAMING

HEAD = {"conv_channels": 6, "n_hidden": 5, "rnn_layers": 1}
ONE_LAYER = SMALL | {"rnn_layers": 1}
TUNED = {"tune_encoder": True, "pretrained_head": "linear", "pretrained_layers": (1,)}
QUICK = {
    "deep_speech_2": ONE_LAYER
    | TWO_D
    | {"rnn_type": "gru", "features": "mfcc", "mfcc_coefficients": 9},
    "w2v_bert": HEAD | {"pretrained": tiny_model("w2v_bert"), "pretrained_layers": (1,)},
}
SLOW = {
    "conformer": CONFORMER | CHUNKED | {"conformer_layers": 1},
    "wav2vec2": TUNED | {"pretrained": tiny_model("wav2vec2")},
    "whisper": TUNED | {"pretrained": tiny_model("whisper")},
    "rnn_relu": SMALL | {"rnn_type": "rnn_relu", "features": "spectrogram"},
    "whole_clip_conformer": CONFORMER | TWO_D,
    "rnn_tanh": SMALL | {"rnn_type": "rnn_tanh", "normalization": "layer"},
    "learned_state": SMALL | {"initial_state": "learned", "extra_heads": ("characters@1",)},
    "odd_window": SMALL | {"audio_sample_rate": 44100, "feature_win_len": 25},
    "wide_strides": SMALL | {"conv_kernels": ("3", "2"), "conv_strides": ("3", "1")},
    "streaming_2d": SMALL | TWO_D | STREAMING | {"features": "mfcc", "mfcc_coefficients": 9},
    "streaming_gru": SMALL | STREAMING | {"rnn_type": "gru", "normalization": "layer"},
    **{name: HEAD | {"pretrained": tiny_model(name)} for name in ("xls_r", "mms", "hubert")},
}
CASES = [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)]


def random_source(encoder):
    spec = ModelSpec(encoder, TextConfig(), Alphabet(tuple(" abcd")))
    variables = build_model(spec.model, spec.classes).named_weights()
    randomize(variables)
    return ModelToExport(spec, {name: each.numpy() for name, each in variables.items()}, 0)


def encoder_of(name):
    return choose_encoder(TrainConfig(train_files="-", checkpoint_dir="-", **(QUICK | SLOW)[name]))


def exported(source, folder, **settings):
    config = ExportConfig(checkpoint_dir="-", export_dir=folder, **settings)
    version = publish_version(source, config)
    return Export(version).load("cpu")


def clips(*lengths):
    random = np.random.default_rng(1)
    return [(random.normal(0, 0.1, n) * np.hanning(n)).astype(np.float32) for n in lengths]


def streamed(runtime, clip):
    state, pieces = np.zeros(0, np.float32), []
    for number, chunk in enumerate(np.split(clip, [0, 50, 2000, 2100, 8000])):
        log_probs, state = runtime.continue_stream(chunk, state, last=number == 5)
        pieces.append(log_probs)
    return np.concatenate(pieces)


@pytest.mark.parametrize("name", CASES)
def test_both_runtimes_agree(name, tmp_path):
    source = random_source(encoder_of(name))
    theirs, ours = (exported(source, tmp_path, export_format=f) for f in ("saved_model", "onnx"))
    lengths = np.random.default_rng(0).integers(1, 9000, 6)
    # The last batch passes the tiny Whisper's window of four seconds twice.
    for batch in (clips(*lengths), clips(0), clips(321), clips(130_001, 64_000, 700)):
        # Another program may pad a batch for a model whose clips we run alone.
        results = ours.log_probs(batch), ours._run(batch), theirs.log_probs(batch)
        for found, padded, expected in zip(*results, strict=True):
            np.testing.assert_allclose([found, padded], [expected] * 2, atol=1e-3)
    if source.spec.model.can_stream:
        (clip,) = clips(9001)
        for runtime in (ours, theirs):
            whole = runtime.log_probs([clip])[0]
            np.testing.assert_allclose(streamed(runtime, clip), whole, atol=1e-3)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "w2v_bert")) for n in QUICK | SLOW]
)
def test_int8_stays_near_and_padding_changes_nothing(name, tmp_path):
    source = random_source(encoder_of(name))
    rounded = exported(source, tmp_path, export_format="onnx", quantize="int8")
    model = build_model(source.spec.model, source.spec.classes).with_weights(source.weights)
    short, long = clips(4001, 9000)
    expected = model.log_probabilities(short[None], [len(short)])[0][0].numpy()
    (alone,), (beside, _) = rounded.log_probs([short]), rounded._run([short, 9 * long])
    assert 0 < np.abs(np.exp(alone) - np.exp(expected)).mean() < 0.01
    np.testing.assert_allclose(beside, alone, atol=5e-3)
    has_layers = bool({"pretrained", "encoder"} & (QUICK | SLOW)[name].keys())
    graph = onnx.load(tmp_path / "1/model.onnx").graph
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    nodes = [node for each in all_graphs(graph) for node in each.node]
    kernels = [stored[node.input[1]] for node in nodes if node.op_type == "MatMulInteger"]
    assert bool(kernels) == has_layers
    # Without VNNI, x86 adds two products with a uint8 in 16 bits.
    assert all(2 * 255 * np.abs(kernel.astype(int)).max() < 2**15 for kernel in kernels)


def test_a_model_too_large_to_try_whole_is_still_stored_and_checked_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("deepspeech_tf.exporting.onnx.writing._MOST_BYTES_TO_TRY", 3000)
    source, (clip,) = random_source(encoder_of("w2v_bert")), clips(4001)
    [found] = exported(source, tmp_path, export_format="onnx").log_probs([clip])
    model = build_model(source.spec.model, source.spec.classes).with_weights(source.weights)
    expected = model.log_probabilities(clip[None], [len(clip)])[0][0]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_integer_division_rounds_down_as_in_python():
    def divide(numbers):
        return {"up": -(-numbers // 3), "down": numbers // 3}

    model = conversion.convert(divide, {"numbers": ([None], tf.int32)}, {})
    numbers = np.arange(-7, 8, dtype=np.int32)
    up, down = open_session(model.SerializeToString()).run(["up", "down"], {"numbers": numbers})
    assert up.tolist() == np.ceil(numbers / 3).tolist()
    assert down.tolist() == np.floor(numbers / 3).tolist()


def test_a_wrong_conversion_is_not_published(tone_checkpoint, tmp_path, monkeypatch):
    def store_reversed(graph, values, names):
        weights.store_float(graph, {name: values[name][::-1] for name in names}, names)

    monkeypatch.setattr(writing, "store_float", store_reversed)
    with pytest.raises(UserError, match="not published"):
        export(tone_checkpoint, tmp_path, export_format="onnx")
    assert not [*tmp_path.iterdir()]


def test_int8_is_smaller(onnx_export, int8_export):
    sizes = [(folder / "1/model.onnx").stat().st_size for folder in (onnx_export, int8_export)]
    assert sizes[1] < sizes[0]


def test_a_missing_tensorflow_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(UserError, match="needs TensorFlow"):
        export("no-such-run", tmp_path, export_format="onnx")


def test_quantizing_a_saved_model_is_refused(tmp_path):
    with pytest.raises(UserError, match="--quantize needs --export_format=onnx"):
        export("no-such-run", tmp_path, quantize="int8")


@pytest.mark.slow
def test_a_model_of_over_two_gigabytes(tmp_path):
    tiny = encoder_of("w2v_bert")
    large = dataclasses.replace(
        tiny.architecture, width=1024, feed_forward_size=65536, attention_heads=16
    )
    spec = random_source(tiny).spec
    spec = dataclasses.replace(
        spec, model=dataclasses.replace(tiny, architecture=large, layers=(2,))
    )
    random = np.random.default_rng(0)
    values = {
        name: (random.random(each.shape, np.float32) - 0.5 * name.endswith("kernel")) * 0.05
        for name, each in build_model(spec.model, spec.classes).named_weights().items()
    }
    runtime = exported(ModelToExport(spec, values, 0), tmp_path, export_format="onnx")
    model, beside = (tmp_path / "1" / name for name in ("model.onnx", "model.weights"))
    assert beside.stat().st_size > 2**31 and beside.stat().st_mode == model.stat().st_mode
    (log_probs,) = runtime.log_probs(clips(5000))
    assert len(log_probs) == spec.model.output_frames(5000)


def test_mixing_formats_in_a_folder_is_warned_of(tone_checkpoint, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(
        "deepspeech_tf.exporting.export._write_model", lambda *given: given[-1].mkdir(exist_ok=True)
    )
    (export(tone_checkpoint, tmp_path) / "saved_model.pb").touch()
    export(tone_checkpoint, tmp_path)
    assert "other format" not in caplog.text
    export(tone_checkpoint, tmp_path, export_format="onnx")
    assert "give each format its own --export_dir" in caplog.text
