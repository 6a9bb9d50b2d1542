from pathlib import Path

import numpy as np
import pytest
from deepspeech_tf.segmenting.activity import Activity

import deepspeech_tf.demo
from deepspeech_tf.data.audio import load_audio
from tests.support import non_speech, tones

SPEECH = Path(deepspeech_tf.demo.__file__).parent / "recordings/dev.opus"


def watched(samples, rate=16000, block=50_000, detects_speech=True):
    activity = Activity(rate, detects_speech=detects_speech)
    blocks = np.split(samples, range(block, len(samples), block))
    assert np.array_equal(np.concatenate([*activity.watch(blocks)]), samples)
    return activity


@pytest.mark.parametrize("kind", non_speech.KINDS)
def test_music_and_noise_hold_no_speech(kind):
    assert watched(non_speech.synthesize(kind, 6)).speech_share(0, 6) < 0.2


@pytest.mark.parametrize(("rate", "gain"), [(16000, 1), (16000, 0.01), (8000, 1), (22050, 1)])
def test_speech_is_found_at_any_level_and_rate(rate, gain):
    activity = watched(gain * load_audio(SPEECH, rate, 0, 10), rate)
    assert activity.speech_share(0, 10) > 0.95


def test_real_speech_is_found(an4):
    clips = [load_audio(path, 16000) for path in sorted(an4.glob("wav/**/*.*"))[::50]]
    shares = [watched(clip).speech_share(0, len(clip) / 16000) for clip in clips]
    assert len(shares) > 10 and min(shares) > 0.6


@pytest.mark.parametrize("size", [1, 100, 3000])
def test_a_moment_of_silence_is_not_speech(size):
    assert watched(np.zeros(size, np.float32)).speech_share(0, 1) == 0


def test_pauses_keep_their_times_across_views_whatever_the_blocks():
    clip = np.pad(tones.synthesize("abcde" * 4), (0, 5600))
    period, samples = len(clip) / tones.RATE, np.tile(clip, 40)
    small, large = (watched(samples, block=n, detects_speech=False) for n in (7001, 10**7))
    pauses = [(start, end) for start, end in small.pauses(1, 39.5 * period) if end - start > 0.1]
    assert small.pauses(0, 99) == large.pauses(0, 99) and small.samples == len(samples)
    assert [end for _, end in pauses] == pytest.approx(np.arange(1, 40) * period + 0.1, abs=0.03)
    assert [end - start for start, end in pauses] == pytest.approx([0.57] * 39, abs=0.05)
