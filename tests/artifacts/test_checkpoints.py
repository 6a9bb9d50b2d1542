import errno
import io
import zipfile

import numpy as np
import pytest

from deepspeech_tf import UserError
from deepspeech_tf.artifacts import checkpoints, run_folder
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig

SPEC = ModelSpec(
    DeepSpeech2Config(rnn_type="gru"), TextConfig(text_casing="turkish"), Alphabet(tuple(" ı"))
)


def save(folder, step, best_step=None, max_to_keep=2):
    arrays = {"model": {"layer/kernel": np.full((40, 40), step, np.float32)}}
    checkpoints.write(
        folder, checkpoints.Checkpoint(step, best_step, SPEC, {}, arrays), max_to_keep
    )
    return checkpoints.checkpoint_paths(folder)[step]


def test_the_latest_and_the_best_are_kept(tmp_path):
    for step in range(1, 7):
        save(tmp_path, step, best_step=min(step, 2))
    assert list(checkpoints.checkpoint_paths(tmp_path)) == [6, 5, 2]
    best = checkpoints.read_best(tmp_path)
    assert (best.step, best.spec) == (2, SPEC) and (
        best.inference_weights["layer/kernel"] == 2
    ).all()
    assert checkpoints.read_best(tmp_path / "step-00000005.npz").step == 5


def test_no_cut_or_flipped_byte_gives_wrong_weights(tmp_path):
    save(tmp_path, 1)
    path = save(tmp_path, 2)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for at in [*random.integers(len(whole), size=100), *range(len(whole) - 200, len(whole))]:
        path.write_bytes(whole[:at])
        assert checkpoints.read_latest(tmp_path).step == 1
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x5A]) + whole[at + 1 :])
        found = checkpoints.read_latest(tmp_path)
        assert found.spec == SPEC and (found.arrays["model"]["layer/kernel"] == found.step).all()


@pytest.mark.parametrize("failure", [OSError(errno.EIO, "Input/output error"), MemoryError()])
def test_no_failed_read_is_taken_for_damage(tmp_path, monkeypatch, caplog, failure):
    save(tmp_path, 1)
    save(tmp_path, 2)
    reads = []

    class Flaky(io.FileIO):
        def read(self, *size):
            reads.append(size)
            if len(reads) == failing_read:
                raise failure
            return super().read(*size)

    monkeypatch.setattr(zipfile.io, "open", lambda path, _: Flaky(path))
    failing_read = 0
    checkpoints.read_latest(tmp_path)
    for failing_read in range(1, len(reads) + 1):  # noqa: B007
        reads.clear()
        with pytest.raises(UserError, match=r"(Cannot read|Out of memory).*step-00000002"):
            checkpoints.read_latest(tmp_path)
    assert failing_read > 5 and "damaged" not in caplog.text


def test_a_later_format_is_refused_and_not_taken_for_damage(tmp_path):
    save(tmp_path, 1)
    with zipfile.ZipFile(tmp_path / "step-00000002.npz", "w") as archive:
        archive.writestr("description.json", '{"format_version": 99}')
    with pytest.raises(UserError, match="upgrade deepspeech-tf"):
        checkpoints.read_latest(tmp_path)


def test_the_lock_refuses_a_second_holder(tmp_path):
    for _ in range(2):
        with run_folder.locked(tmp_path):
            assert [path.name for path in tmp_path.iterdir()] == [".lock"]
            with pytest.raises(UserError, match="Another trainer"), run_folder.locked(tmp_path):
                pass
