import subprocess
import sys

import numpy as np
import pytest

from deepspeech_tf.cluster.devices import mirrored_strategy
from deepspeech_tf.data.plan import scoring_plan
from deepspeech_tf.loading import batches
from deepspeech_tf.loading.pipeline import distributed_batches, reading
from deepspeech_tf.training.resolver import Origins
from deepspeech_tf.training.run_data import read_run_data
from tests.support import runs, tones

SLOW_DISK = """
import os, signal, sys, threading, time
from deepspeech_tf import TrainConfig, train
from deepspeech_tf.loading import encoder_inputs
from deepspeech_tf.training.update import step
from tests.support import runs

real_load, real_step, threads = encoder_inputs.load_row, step.TrainStep.__call__, set()
def load_row(*arguments):
    threads.add(threading.get_ident())
    time.sleep(0.08)
    print("loaders", len(threads), flush=True)
    threads.discard(threading.get_ident())
    return real_load(*arguments)
def take_step(self, parts, number, *rest):
    if number == 3:
        {ending}
    return real_step(self, parts, number, *rest)
encoder_inputs.load_row, step.TrainStep.__call__ = load_row, take_step
train(runs.config(*sys.argv[1:], deterministic=True))
"""


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("raise RuntimeError('broken')", "RuntimeError: broken"),
        pytest.param("os.kill(os.getpid(), 15)", "TrainingStopped", marks=pytest.mark.slow),
    ],
)
def test_a_busy_loader_is_parallel_and_lets_the_process_end(tone_corpus, tmp_path, ending, error):
    command = [sys.executable, "-c", SLOW_DISK.format(ending=ending), tone_corpus, tmp_path]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=runs.PATIENCE_SECONDS)
    assert ended.returncode == 1 and error in ended.stderr
    assert "loaders 2" in ended.stdout


@pytest.mark.parametrize("seed", range(5))
def test_scoring_batches_hold_every_row_once_within_bounds(seed):
    durations = np.random.default_rng(seed).lognormal(2, 1.5, 200)
    plan = scoring_plan(durations, 16)
    assert sorted(np.concatenate(plan)) == list(range(200)) and len(plan[0]) == 16
    assert all(len(rows) == 1 or len(rows) * durations[rows].max() <= 240 for rows in plan)


def test_a_long_row_is_scored_alone_and_without_a_huge_ctc_table(tmp_path, monkeypatch):
    short = tones.write_corpus(tmp_path, ["ab", "e", "dec"])
    long = tones.write_corpus(tmp_path, ["abc" * 20], "long", seconds=70)
    monkeypatch.setattr(batches, "_MAX_SCORED_PAIRS", 100_000)
    loader = read_run_data(
        Origins(runs.config(short, tmp_path, dev_files=(long, short))), is_chief=False
    ).dev
    plan = scoring_plan(np.array([row.duration for row in loader.utterances]), 8)
    dataset = distributed_batches(
        mirrored_strategy("/CPU:0"),
        loader,
        lambda *a: a,
        lambda n: batches.Rows(plan[n]),
        range(2),
        None,
    )
    with reading(dataset) as loaded:
        first, second = next(loaded), next(loaded)
    assert [rows.tolist() for rows in plan] == [[2, 1, 3], [0]]
    assert first.inputs.shape[0] == 3 and first.inputs.shape[1] < tones.RATE
    assert second.weights.numpy().tolist() == [1]
    assert second.labels["characters"].lengths.numpy().tolist() == [-1]
