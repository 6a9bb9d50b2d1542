import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf import UserError, train
from deepspeech_tf.artifacts.checkpoints import read_latest
from deepspeech_tf.cluster.devices import explained_failures
from deepspeech_tf.loading.batches import BatchLoader
from deepspeech_tf.training.health import MAX_SKIPPED_IN_A_ROW
from deepspeech_tf.training.loop import Loop
from deepspeech_tf.training.update.step import TrainStep
from tests.support import runs, tones


def lose_clips_after_the_checks(monkeypatch, paths):
    real_run = Loop.run

    def run(loop):
        for path in paths:
            path.write_bytes(b"")
        real_run(loop)

    monkeypatch.setattr(Loop, "run", run)


def test_a_clip_lost_mid_run_gets_no_weight_and_is_named(tmp_path, monkeypatch, caplog):
    corpus = tones.write_corpus(tmp_path, tones.sentences(8))
    lose_clips_after_the_checks(monkeypatch, [tmp_path / "train-002.wav"])
    train(runs.config(corpus, tmp_path / "run", epochs=2))
    assert runs.series(tmp_path / "run", "utterances") == [7, 7]
    assert np.isfinite(runs.series(tmp_path / "run")).all()
    assert "train.csv:4" in caplog.text and "train-002.wav" in caplog.text


def test_many_lost_clips_stop_the_run_after_saving(tmp_path, monkeypatch):
    corpus = tones.write_corpus(tmp_path, tones.sentences(8))
    lose_clips_after_the_checks(monkeypatch, list(tmp_path.glob("*.wav")))
    with pytest.raises(UserError, match=r"8 of 8 clips .*--max_rejected_share"):
        train(runs.config(corpus, tmp_path / "run", epochs=2))
    assert read_latest(tmp_path / "run").arrays["optimizer"]["adamw/updates"] == 0


def test_endless_non_finite_steps_are_named_and_stop_the_run(
    tone_corpus, tmp_path, monkeypatch, caplog
):
    real_load = BatchLoader.load

    def load(loader, step, *rows):
        loaded = real_load(loader, step, *rows)
        return loaded._replace(inputs=loaded.inputs * np.float32(np.nan)) if step > 2 else loaded

    monkeypatch.setattr(BatchLoader, "load", load)
    with pytest.raises(UserError, match=r"in a row .* Lower --learning_rate"):
        train(runs.config(tone_corpus, tmp_path, max_steps=99))
    assert runs.series(tmp_path, "skipped") == [False] * 2 + [True] * MAX_SKIPPED_IN_A_ROW
    assert "Step 3 is skipped" in caplog.text and ".wav" in caplog.text
    arrays = read_latest(tmp_path).arrays
    assert all(np.isfinite(array).all() for group in arrays.values() for array in group.values())


def test_the_worst_batch_comes_first_and_its_failure_names_the_cures(
    tone_corpus, tmp_path, monkeypatch
):
    def demand_too_much(step, batch, number, resting):
        # Only the longest clips ask for more memory than any machine can address.
        is_worst = tf.cast(tf.reduce_min(batch.lengths) > 90, tf.int64)
        huge = tf.raw_ops.Empty(
            shape=tf.cast([1 << 24, 1 + (is_worst * (1 << 24))], tf.int32), dtype=tf.int8
        )
        with tf.control_dependencies([huge]):
            return real_sum(step, batch._replace(weights=tf.identity(batch.weights)), number)

    real_sum = TrainStep._sum_part
    monkeypatch.setattr(TrainStep, "_sum_part", demand_too_much)
    with pytest.raises(UserError, match=r"Out of memory.*--accumulation_steps.*--max_duration"):
        train(runs.config(tone_corpus, tmp_path, max_steps=1, speed_perturbation=0))
    assert runs.steps(tmp_path) == []


def test_cudnns_own_failure_gets_the_memory_advice():
    failure = tf.errors.InternalError(None, None, "Failed to call DoRnnBackward with model config")
    with (
        pytest.raises(UserError, match=r"lack of GPU memory\. Lower it"),
        explained_failures("Lower it."),
    ):
        raise failure


def test_bad_rows_are_named_before_the_first_step(tmp_path, caplog):
    corpus = tones.write_corpus(tmp_path, tones.sentences(4))
    corpus.write_text(corpus.read_text() + f"gone.wav,ab\ntrain-000.wav,{'ab' * 99}\n")
    with pytest.raises(UserError, match="--max_rejected_share"):
        train(runs.config(corpus, tmp_path / "run"))
    assert "train.csv:6" in caplog.text and "train.csv:7" in caplog.text
    assert "gone.wav" in (tmp_path / "run" / "rejected.csv").read_text()
