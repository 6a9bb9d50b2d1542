import numpy as np
import pytest

from deepspeech_tf.speech.voices import cluster


@pytest.mark.parametrize("is_told", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_voices_are_found_though_some_seldom_speak(seed, is_told):
    random, count, asked = np.random.default_rng(seed), 1 + seed % 4, []
    voices = random.permutation([*range(count)] * 2 + [0] * 60)
    sizes = random.uniform(0.7, 1, len(voices))

    def similarities(anchor):
        asked.append(anchor)
        return abs((voices == voices[anchor]) - random.uniform(0, 0.2, len(voices)))

    found = cluster(sizes, similarities, count if is_told else None)
    assert len(set(zip(voices, found, strict=True))) == len(set(found)) == count
    assert len(asked) <= 2 * count


@pytest.mark.parametrize("segments", [0, 1, 2])
def test_there_may_be_fewer_segments_than_speakers(segments):
    found = cluster(np.ones(segments), lambda anchor: np.eye(segments)[anchor], 3)
    assert found == list(range(segments))
