import contextlib
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
import tensorflow as tf

from deepspeech_tf import UserError, train
from deepspeech_tf.loading.batches import Batch, BatchSampler
from deepspeech_tf.loading.processes import loaded_by_processes
from deepspeech_tf.loading.schedule import BatchSchedule
from deepspeech_tf.training.resolver import Origins
from deepspeech_tf.training.run_data import read_run_data
from deepspeech_tf.training.state import first_plan
from tests.support import runs

CHANGES = {"speed_perturbation": 0.1, "time_masks_per_second": 3, "gain_db": 3}


def test_processes_give_the_same_batches_even_when_one_dies(tone_corpus, tmp_path, caplog):
    settings = CHANGES | {"batch_size": 16, "batch_seconds": 8, "subwords": 12}
    config = runs.config(tone_corpus, tmp_path, loader_processes=2, **settings)
    loader = read_run_data(Origins(config), is_chief=False).train
    timeline = BatchSchedule(loader.utterances, first_plan(loader.utterances, config, 0.1))
    trials = timeline.worst_batches(4)
    sampler = BatchSampler(loader, timeline.rows_at, range(3, 12), trials, 2, 2, range(1, 2), None)
    with contextlib.closing(loaded_by_processes(sampler, 2)) as coming:
        batches = list(itertools.islice(coming, 9))
        first, _ = multiprocessing.active_children()
        assert not caplog.text
        first.kill()
        batches += itertools.islice(coming, 15)
    assert "A loader process failed" in caplog.text and not multiprocessing.active_children()
    for number, batch in enumerate(batches):
        tf.nest.map_structure(np.testing.assert_array_equal, batch, sampler(number))


def many_small_arrays():
    """A sampler whose masks together overfill a pipe. Being local, it is pickled by value."""

    def deal(number):
        rows, masks = np.zeros(1), tuple(np.ones((4, 9000), np.float32))
        return Batch(np.full((1, 3), number, np.float16), rows, {}, rows, rows, rows, masks)

    return deal


def test_a_process_that_is_killed_while_ahead_leaves_no_half_of_a_batch(caplog):
    numbers = []

    def read():
        with contextlib.closing(loaded_by_processes(many_small_arrays(), 1)) as coming:
            numbers.append(next(coming).inputs[0, 0])
            time.sleep(0.5)
            multiprocessing.active_children()[0].kill()
            numbers.extend(batch.inputs[0, 0] for batch in itertools.islice(coming, 7))

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(runs.PATIENCE_SECONDS)
    assert numbers == [*range(8)] and "A loader process failed" in caplog.text


def test_processes_outlive_a_signal_that_comes_while_they_start(caplog):
    signalled = set()

    def signal_each_at_once():
        while len(signalled) < 2:
            time.sleep(0.005)
            for process in {*multiprocessing.active_children()} - signalled:
                for number in (signal.SIGINT, signal.SIGTERM):
                    os.kill(process.pid, number)
                signalled.add(process)

    threading.Thread(target=signal_each_at_once, daemon=True).start()
    with contextlib.closing(loaded_by_processes(many_small_arrays(), 2)) as coming:
        assert [batch.inputs[0, 0] for batch in itertools.islice(coming, 4)] == [0, 1, 2, 3]
        assert [process.is_alive() for process in signalled] == [True, True]
    assert not caplog.text and not signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_what_a_process_unpickles_needs_no_tensorflow():
    modules = "batches", "cached_states", "processes", "schedule"
    script = "".join(f"import deepspeech_tf.loading.{name}\n" for name in modules)
    script += "import sys; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def loaders_of(trainer):
    children = psutil.Process(trainer.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


@pytest.mark.slow
def test_a_signal_to_the_whole_job_saves_a_run_that_resumes_without_processes(
    tone_corpus, tmp_path
):
    settings = CHANGES | {"decay_steps": 50}
    stopped, whole = tmp_path / "stopped", tmp_path / "whole"
    endless = settings | {"loader_processes": 2, "max_steps": 9999}
    with runs.Trainer(tone_corpus, stopped, **endless) as trainer:
        trainer.wait_for_step(3)
        loaders = loaders_of(trainer)
        for process in [*loaders, trainer]:
            os.kill(process.pid, signal.SIGTERM)
        trainer.ends_with(143)
    assert len(loaders) == 2 and not any(loader.is_running() for loader in loaders)
    assert "failed" not in trainer.said and "leaked" not in trainer.said
    settings |= {"max_steps": max(runs.steps(stopped)) + 2}
    for folder in (stopped, whole):
        train(runs.config(tone_corpus, folder, **settings))
    np.testing.assert_allclose(runs.series(stopped), runs.series(whole), rtol=1e-3)


@pytest.mark.slow
def test_the_processes_end_with_a_trainer_that_is_killed(tone_corpus, tmp_path):
    with runs.Trainer(tone_corpus, tmp_path / "run", loader_processes=2, max_steps=9999) as trainer:
        trainer.wait_for_step(1)
        loaders = loaders_of(trainer)
    _, left = psutil.wait_procs(loaders, timeout=20)
    assert len(loaders) == 2 and all(loader.status() == psutil.STATUS_ZOMBIE for loader in left)


def test_without_grain_the_flag_names_the_extra(tone_corpus, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "grain", None)
    with pytest.raises(UserError, match=r"--loader_processes .*deepspeech-tf\[loader\]"):
        train(runs.config(tone_corpus, tmp_path, loader_processes=1))
