import numpy as np

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.decoding.alignment import align
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.inference.long_audio.emissions import Emissions
from deepspeech_tf.segmenting import frames as module
from deepspeech_tf.segmenting.frames import RecordingFrames
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig
from tests.decoding.cases import ENGLISH, frames, random_frames

MODEL = DeepSpeech2Config()
HAN = Alphabet(tuple(map(chr, range(0x4E00, 0x4E00 + 3000))))


def timeline_of(parts, length, alphabet):
    timeline = RecordingFrames(ModelSpec(MODEL, TextConfig(), alphabet))
    for start, log_probs in parts:
        timeline.add(Emissions(start * MODEL.frame_seconds, 0, log_probs))
    timeline.end_at(length * MODEL.frame_samples)
    return timeline


def test_every_slice_and_view_is_that_of_the_whole():
    rng = np.random.default_rng(0)
    parts = [
        (start, random_frames(rng, size, ENGLISH)) for start, size in [(2, 5), (7, 4), (15, 9)]
    ]
    timeline = timeline_of(parts, 20, ENGLISH)
    whole = timeline[:]
    assert np.array_equal(whole[7:11], parts[1][1])
    assert whole[11:15].argmax(axis=1).tolist() == [ENGLISH.blank] * 3 + [ENGLISH.space]
    for start in range(len(whole)):
        for stop in range(start, len(whole) + 1):
            assert np.array_equal(timeline[start:stop], whole[start:stop])
            assert np.array_equal(
                timeline.within(range(start, 99))[: stop - start], whole[start:stop]
            )


def test_a_large_alphabet_is_kept_thin_and_aligns_alike(monkeypatch):
    text = "".join(np.random.default_rng(1).choice(HAN.symbols, 100))
    log_probs = frames("__".join(text), HAN)
    monkeypatch.setattr(module, "_WHOLE_VALUES", 0)
    timeline = timeline_of([(0, log_probs)], len(log_probs), HAN)
    assert module.thinned(log_probs).nbytes < log_probs.nbytes / 40
    thin, whole = (
        align(each, text[:50] + "一" + text[51:], HAN, 0.02) for each in (timeline, log_probs)
    )
    assert thin.words[:50] == whole.words[:50] and thin.words[51:] == whole.words[51:]
    assert abs(thin.score - whole.score) < 0.02
