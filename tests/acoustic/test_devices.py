"""The GPUs here are pretended: TensorFlow runs what is placed on a missing GPU on the CPU."""

import os

import numpy as np
import pytest
import soundfile
import tensorflow as tf

from deepspeech_tf import Recognizer, UserError
from deepspeech_tf.acoustic.batching import rounded_batch_shape
from deepspeech_tf.acoustic.saved_model import SavedModelRuntime, take_device
from deepspeech_tf.cli import align, serve, transcribe
from deepspeech_tf.inference.settings import ExportedModelConfig
from deepspeech_tf.inference.transcriber import Transcriber
from tests.support.cards import pretend_cards
from tests.support.tones import RATE, sentences, synthesize

GPUS = [tf.config.PhysicalDevice(f"/physical_device:GPU:{n}", "GPU") for n in range(3)]


@pytest.fixture
def visible(monkeypatch):
    gpus = list(GPUS)

    def set_visible(chosen, _):
        gpus[:] = chosen

    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: GPUS)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: list(gpus))
    monkeypatch.setattr(tf.config, "set_visible_devices", set_visible)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: {})
    return gpus


@pytest.fixture
def shapes(monkeypatch):
    seen, call = [], SavedModelRuntime._call

    def note(model, signature, **inputs):
        seen.append(inputs["audio"].shape)
        return call(model, signature, **inputs)

    monkeypatch.setattr(SavedModelRuntime, "_call", note)
    return seen


@pytest.mark.parametrize(
    ("device", "name", "kept"),
    [
        ("auto", "/GPU:0", [0]),
        ("gpu", "/GPU:0", [0]),
        ("gpu:2", "/GPU:0", [2]),
        ("cpu", "/CPU:0", []),
    ],
)
def test_only_the_chosen_gpu_stays_visible(visible, device, name, kept):
    assert take_device(device, hide_other_gpus=True) == name
    assert visible == [GPUS[number] for number in kept]


def test_gpus_keep_their_numbers_when_the_program_has_hidden_some(visible):
    del visible[0]
    assert take_device("gpu:2", hide_other_gpus=False) == "/GPU:1"
    for device in ("gpu:0", "gpu:3"):
        with pytest.raises(UserError, match=f"{device} is not there.* gpu:1, gpu:2"):
            take_device(device, hide_other_gpus=False)


def test_a_recognizer_loads_and_runs_on_its_device_and_hides_none(
    tone_export, visible, monkeypatch
):
    placed, device = [], tf.device
    monkeypatch.setattr(tf, "device", lambda name: placed.append(name) or device(name))
    recognizer = Recognizer(tone_export, device="gpu:1")
    assert recognizer.transcribe(synthesize("bad cab")).text == "bad cab"
    assert (placed, visible) == (["/GPU:1"] * 2, GPUS)


def test_a_command_takes_its_gpu_alone(tone_export, visible, tmp_path, capsys):
    soundfile.write(tmp_path / "a.wav", synthesize("bad cab"), RATE)
    flags = [f"--export_dir={tone_export}", "--device=gpu:1", str(tmp_path / "a.wav")]
    assert transcribe.COMMAND.run(flags) == 0
    assert (capsys.readouterr().out, visible) == ("bad cab\n", [GPUS[1]])


@pytest.mark.parametrize(("device", "problem"), [("gpu:99", "not there"), ("cuda", "not known")])
def test_a_wrong_device_is_refused(tone_export, tone_corpus, capsys, device, problem):
    commands = {transcribe: __file__, align: f"--files={tone_corpus}", serve: "--port=0"}
    for module, argument in commands.items():
        assert module.COMMAND.run([f"--export_dir={tone_export}", f"--device={device}", argument])
        assert f"--device={device} is {problem}" in capsys.readouterr().err
    with pytest.raises(UserError, match=problem):
        Recognizer(tone_export, device=device)


def test_an_unsupported_card_is_named(tone_export, tone_corpus, capsys, monkeypatch):
    pretend_cards(monkeypatch, ["GTX 980"], 91002)
    commands = {transcribe: __file__, align: f"--files={tone_corpus}", serve: "--port=0"}
    for module, argument in commands.items():
        assert module.COMMAND.run([f"--export_dir={tone_export}", argument])
        message = capsys.readouterr().err
        assert "(GTX 980, compute capability 5.2) is not supported" in message
        assert "--device=cpu" in message
    assert Recognizer(tone_export, device="cpu").transcribe(synthesize("ace")).text == "ace"


def test_rounded_shapes_are_few_and_hold_their_batch():
    found = set()
    for rows in range(1, 33):
        for samples in range(1, min(30 * RATE, 60 * RATE // rows), 997):
            height, width = rounded_batch_shape(rows, samples)
            assert rows <= height < 2 * rows and samples <= width <= max(1.5 * samples, 16384)
            found.add((height, width))
    assert len(found) <= 60


def test_rounding_changes_no_result_and_a_cpu_is_spared_it(tone_export, visible, shapes):
    clips = [synthesize(text) for text in sentences(5)]
    exact, rounded = (
        Transcriber(
            ExportedModelConfig(export_dir=tone_export, device=device), owns_process=False
        ).model.log_probs(clips)
        for device in ("cpu", "gpu")
    )
    longest = max(map(len, clips))
    assert shapes[0] == (5, longest) and shapes[1][0] == 8 and shapes[1][1] > longest
    for expected, found in zip(exact, rounded, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_stream_on_a_gpu_is_sent_in_few_sizes(streaming_export, visible, shapes):
    text = " ".join(sentences(12))
    audio, stream = synthesize(text), Recognizer(streaming_export, device="gpu").stream()
    for chunk in np.split(audio, np.sort(np.random.default_rng(0).integers(len(audio), size=30))):
        stream.feed(chunk)
    assert len(set(shapes)) <= 8
    assert stream.finish().text == Recognizer(streaming_export, device="cpu").transcribe(audio).text


def test_other_threads_keep_stderr_while_an_export_loads(tone_export, monkeypatch, capfd):
    load = tf.saved_model.load
    monkeypatch.setattr(tf.saved_model, "load", lambda path: os.write(2, b"heard") and load(path))
    Recognizer(tone_export)
    assert "heard" in capfd.readouterr().err
