import io

import numpy as np
import pytest

from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.transcribe_pipe import RawAudio


class Dribble(io.BytesIO):
    def read1(self, size):
        return self.read(3)


class Interrupted(io.BytesIO):
    def read1(self, size):
        raise KeyboardInterrupt


@pytest.mark.parametrize("count", [0, 1, 1001])
def test_reads_that_end_inside_a_sample_lose_nothing(count):
    samples = np.random.default_rng(0).integers(-32768, 32768, count).astype("<i2")
    blocks = RawAudio(Dribble(samples.tobytes() + b"\x01"))
    np.testing.assert_array_equal(np.concatenate(list(blocks)), samples)


def test_a_piped_file_is_not_taken_for_samples():
    with pytest.raises(UserError, match="holds an audio file"):
        list(RawAudio(io.BytesIO(b"RIFF" + bytes(100))))


def test_ctrl_c_ends_the_audio():
    audio = RawAudio(Interrupted(bytes(8)))
    assert sum(map(len, audio)) == 2
    assert audio.interrupted
