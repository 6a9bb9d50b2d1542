import itertools

import numpy as np
import pytest

from deepspeech_tf.acoustic.batching import Batcher
from deepspeech_tf.decoding.words import best_path
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.long_audio.emissions import best_seam, emissions_of
from deepspeech_tf.speech.activity import detect
from deepspeech_tf.speech.cutter import cut
from deepspeech_tf.speech.level import LevelDetector

MODEL = DeepSpeech2Config(audio_sample_rate=8000)


def first_sample_of_each_frame(clips):
    return [clip[:: MODEL.frame_samples, None] for clip in clips]


def emissions(recordings):
    segments = (cut(detect(blocks, LevelDetector(), 8000), MODEL) for blocks in recordings)
    return emissions_of(segments, Batcher(first_sample_of_each_frame, 32, 10**6), MODEL)


def loud_noise(seconds, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, round(seconds * 8000)).astype(np.float32)


@pytest.mark.parametrize("seconds", [30.01, 34, 42, 42.005, 700])
def test_audio_without_a_pause_gives_each_frame_exactly_once(seconds):
    audio = loud_noise(seconds)
    parts = list(next(emissions([[audio]])))
    assert [part.runs_on for part in parts] == [True] * (len(parts) - 1) + [False]
    frames = np.concatenate([part.log_probs for part in parts])
    np.testing.assert_array_equal(frames, first_sample_of_each_frame([audio])[0])


def test_a_recording_that_breaks_or_is_left_unread_harms_no_other():
    def breaks_late():
        yield loud_noise(100)
        raise UserError("cut short")

    results = emissions([breaks_late(), [loud_noise(100)], [], [loud_noise(1, seed=1)]])
    with pytest.raises(UserError, match="cut short"):
        list(next(results))
    next(next(results))
    assert list(next(results)) == []
    (last,) = next(results)
    assert last.log_probs[0, 0] == loud_noise(1, seed=1)[0]
    assert next(results, None) is None


@pytest.mark.parametrize("audio", [loud_noise(5), np.zeros(10, np.float32)])
def test_results_come_before_an_endless_list_is_read(audio):
    taken = itertools.count()
    list(next(emissions([audio] for _ in taken)))
    assert next(taken) < 3000


@pytest.mark.parametrize("seed", range(50))
def test_a_seam_neither_loses_nor_doubles_labels_that_two_readings_time_differently(seed):
    random = np.random.default_rng(seed)
    frames = np.cumsum(random.integers(6, 14, 7))
    labels = random.integers(0, 3, len(frames))

    def reading():
        path = np.full(100, 3)
        path[frames + random.integers(-1, 2, len(frames))] = labels
        return np.log(np.eye(4)[path] * 0.96 + 0.01)

    earlier, later = reading(), reading()
    seam = best_seam(earlier, later, reach=5)
    assert best_path(np.concatenate([earlier[:seam], later[seam:]]), 3) == labels.tolist()
