import numpy as np
import pytest

from deepspeech_tf.segmenting.pauses import Pauses
from deepspeech_tf.speech.activity import detect
from deepspeech_tf.speech.level import LevelDetector
from tests.support import tones


def watched(samples, block):
    pauses, blocks = Pauses(tones.RATE), np.split(samples, range(block, len(samples), block))
    heard = pauses.watch(detect(blocks, LevelDetector(), tones.RATE))
    assert np.array_equal(np.concatenate([each.samples for each in heard]), samples)
    return pauses


def test_pauses_keep_their_times_across_views_whatever_the_blocks():
    clip = np.pad(tones.synthesize("abcde" * 4), (0, 5600))
    period, samples = len(clip) / tones.RATE, np.tile(clip, 40)
    small, large = (watched(samples, n) for n in (7001, 10**7))
    pauses = [(start, end) for start, end in small.touching(1, 39.5 * period) if end - start > 0.1]
    assert small.touching(0, 99) == large.touching(0, 99) and small.samples == len(samples)
    assert [end for _, end in pauses] == pytest.approx(np.arange(1, 40) * period + 0.1, abs=0.03)
    assert [end - start for start, end in pauses] == pytest.approx([0.57] * 39, abs=0.05)
