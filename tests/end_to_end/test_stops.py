"""Stopping a real trainer in every way, on one host."""

import random
import shutil
import signal
import time

import pytest

from deepspeech_tf import UserError, train
from deepspeech_tf.artifacts.checkpoints import checkpoint_paths, read_latest
from tests.support import runs, tones
from tests.support.runs import Trainer

EXACT = {"deterministic": True, "dropout_rate": 0.2, "ema_decay": 0.9, "checkpoint_steps": 7}


def assert_same_run(broken, unbroken):
    runs.assert_same_arrays(broken, unbroken)
    assert read_latest(broken).state == read_latest(unbroken).state
    for name in ("loss", "dev_loss"):
        assert runs.steps(broken, name) == runs.steps(unbroken, name)
        assert runs.series(broken, name) == runs.series(unbroken, name)


def test_a_run_stopped_by_a_signal_ends_bit_identical(tone_corpus, tmp_path):
    dev = tones.write_corpus(tmp_path / "dev", tones.sentences(3, seed=1))
    settings = EXACT | {"dev_files": dev, "lr_schedule": "constant", "eval_steps": 8}
    settings |= {"deterministic": False}  # It would hold for every later test in this process.
    broken, unbroken = tmp_path / "broken", tmp_path / "unbroken"
    with Trainer(tone_corpus, broken, max_steps=9999, **settings) as trainer:
        trainer.wait_for_step(8)  # The first evaluation is about to begin.
        trainer.terminate()
        trainer.ends_with(143)
    assert read_latest(broken).step == runs.steps(broken)[-1]
    total = read_latest(broken).step + 9
    for folder in (broken, unbroken):
        train(runs.config(tone_corpus, folder, max_steps=total, **settings))
    assert_same_run(broken, unbroken)


@pytest.mark.slow
def test_a_run_stopped_by_signals_and_a_full_disk_ends_bit_identical(tone_corpus, tmp_path):
    settings, folder = EXACT | {"max_steps": 120, "dev_files": tone_corpus}, tmp_path / "broken"
    with Trainer(tone_corpus, tmp_path / "unbroken", **settings) as unbroken:
        with Trainer(tone_corpus, folder, **settings) as trainer:
            trainer.wait_for_step(8)  # The first evaluation is about to begin.
            trainer.terminate()
            trainer.ends_with(143)
        assert read_latest(folder).step == runs.steps(folder)[-1]
        unbroken.ends_with(0)

    with Trainer(tone_corpus, folder, **settings) as trainer:
        trainer.wait_for_step(30)
        with pytest.raises(UserError, match="Another trainer"):
            train(runs.config(tone_corpus, folder))
        trainer.wait_until(lambda: any(folder.glob(".*.partial/content")))
        trainer.kill()

    if shutil.which("prlimit"):  # A cap on file size fails a write as a full disk does.
        saved = checkpoint_paths(folder)
        with Trainer(
            tone_corpus, folder, prefix=["prlimit", "--fsize=150000"], **settings
        ) as trainer:
            trainer.ends_with(1)
            assert "Free some disk space" in trainer.said
        assert checkpoint_paths(folder) == saved and not any(folder.glob(".*.partial"))

    with Trainer(tone_corpus, folder, **settings) as trainer:
        trainer.ends_with(0)
        assert "Resuming from step" in trainer.said and "damaged" not in trainer.said
    assert_same_run(folder, tmp_path / "unbroken")


def test_a_second_ctrl_c_leaves_without_finishing_the_step(tone_corpus, tmp_path):
    with Trainer(tone_corpus, tmp_path / "run") as trainer:
        trainer.wait_until(lambda: "largest batch" in trainer.said)
        trainer.send_signal(signal.SIGINT)
        trainer.wait_until(lambda: "Ctrl-C again" in trainer.said)
        trainer.send_signal(signal.SIGINT)
        trainer.ends_with(130)
    assert not checkpoint_paths(tmp_path / "run")


@pytest.mark.slow
def test_thirty_kills_at_random_moments_end_bit_identical(tone_corpus, tmp_path):
    settings = EXACT | {"max_steps": 600, "dev_files": tone_corpus, "checkpoint_steps": 2}
    folder, moments = tmp_path / "broken", random.Random(0)
    with Trainer(tone_corpus, tmp_path / "unbroken", **settings) as unbroken:
        for _ in range(30):
            reached = max(runs.steps(folder), default=0)
            with Trainer(tone_corpus, folder, **settings) as trainer:
                if moments.random() < 0.8:
                    trainer.wait_for_step(reached + moments.randint(1, 12))
                else:  # While it starts, restores and trims its logs.
                    trainer.wait_until(lambda: "to train" in trainer.said)
                time.sleep(moments.uniform(0, 0.05))
                trainer.kill()
                trainer.ends_with(-signal.SIGKILL)
        unbroken.ends_with(0)
    with Trainer(tone_corpus, folder, **settings) as trainer:
        trainer.ends_with(0)
    assert_same_run(folder, tmp_path / "unbroken")
