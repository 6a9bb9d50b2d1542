"""An ONNX export in the real sherpa-onnx."""

import types

import numpy as np
import pytest
import sherpa_onnx
import soxr
import tensorflow as tf

from deepspeech_tf import Recognizer
from deepspeech_tf.exporting.onnx import sherpa
from deepspeech_tf.text.alphabet import Alphabet
from tests.support import tones


def heard_by_sherpa(export_dir, samples):
    recognizer = sherpa_onnx.OfflineRecognizer.from_omnilingual_asr_ctc(
        model=str(export_dir / "1/model.onnx"), tokens=str(export_dir / "1/tokens.txt")
    )
    stream = recognizer.create_stream()
    stream.accept_waveform(tones.RATE, samples)
    recognizer.decode_stream(stream)
    return stream.result


@pytest.mark.parametrize("kind", ["onnx_export", "int8_export"])
def test_it_hears_the_same_words_at_the_same_times(kind, request):
    export_dir, text = request.getfixturevalue(kind), "bad cede abba"
    samples = tones.synthesize(text, seconds=2.1)
    result, words = (
        heard_by_sherpa(export_dir, samples),
        Recognizer(export_dir).transcribe(samples).words,
    )
    assert result.text.strip() == " ".join(word.word for word in words)
    after = [" ", *result.tokens]
    starts = [
        t for t, a, b in zip(result.timestamps, after, result.tokens, strict=False) if a == " " != b
    ]
    assert starts == pytest.approx([word.start for word in words], abs=0.07)
    assert len(starts) == 3


def test_tokens_name_the_space_and_the_blank():
    assert sherpa.tokens_text(Alphabet((" ", "ŋ", "ch", "7"))) == "▁ 0\nŋ 1\nch 2\n7 3\n<blk> 4\n"


@pytest.mark.parametrize("milliseconds", [10, 20, 30, 40, 60])
def test_each_20_ms_holds_the_frame_that_it_starts_in(milliseconds):
    model = types.SimpleNamespace(frame_samples=8 * milliseconds, audio_sample_rate=8000)
    found = sherpa.every_20_ms(tf.range(7)[None, :, None], model).numpy().ravel()
    step = min(milliseconds, 20)
    assert found.tolist() == [time // milliseconds for time in range(0, 7 * milliseconds, step)]


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 48000])
def test_a_model_of_another_rate_gets_what_soxr_gives(rate):
    time = np.arange(8000) / sherpa.SAMPLE_RATE
    audio = sum(np.sin(2 * np.pi * hertz * time) for hertz in (300, 3100, 6500))
    audio = (0.1 * audio * np.hanning(len(time))).astype(np.float32)
    found = sherpa.as_in_training(audio[None], rate).numpy()[0]
    expected = soxr.resample(audio, sherpa.SAMPLE_RATE, rate)
    assert abs(len(found) - len(expected)) <= 1
    np.testing.assert_allclose(found, expected[: len(found)], atol=1e-4)


def test_only_standardised_audio_is_made_quieter():
    audio = np.random.default_rng(0).normal(size=(2, 999)).astype(np.float32) * [[1], [0.2]]
    found = sherpa.as_in_training(tf.constant(audio, tf.float32), sherpa.SAMPLE_RATE)
    assert np.std(found, axis=1) == pytest.approx([0.05, 0.2], rel=0.1)
