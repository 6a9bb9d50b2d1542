"""Two real workers on loopback, or in network namespaces made here."""

import contextlib
import os
import signal

import numpy as np
import pytest

from deepspeech_tf import train
from deepspeech_tf.artifacts.checkpoints import read_latest
from deepspeech_tf.cluster.discovery import Cluster
from deepspeech_tf.cluster.roll_call import wait_for_workers
from tests.support import runs
from tests.support.hosts import Network
from tests.support.runs import Trainer, two_workers


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.mark.slow
def test_a_run_moves_from_one_worker_to_two_and_back(stack, tone_corpus, tmp_path):
    settings = {"dev_files": tone_corpus, "batch_size": 7, "lr_schedule": "constant"}
    moved, unbroken = tmp_path / "moved", tmp_path / "unbroken"
    train(runs.config(tone_corpus, moved, max_steps=3, **settings))
    chief, other = two_workers(stack, tone_corpus, moved, max_steps=9999, **settings)
    chief.wait_for_step(12)
    other.send_signal(signal.SIGINT)
    chief.ends_with(130)
    other.ends_with(130)
    total = read_latest(moved).step + 5
    assert runs.steps(moved)[-1] == total - 5
    for folder in (moved, unbroken):
        train(runs.config(tone_corpus, folder, max_steps=total, **settings))
    assert runs.series(moved, "audio_seconds") == runs.series(unbroken, "audio_seconds")
    np.testing.assert_allclose(runs.series(moved)[:12], runs.series(unbroken)[:12], rtol=5e-4)
    shared_out, whole = runs.series(moved, "dev_loss")[1], runs.series(unbroken, "dev_loss")[0]
    assert shared_out == pytest.approx(whole, abs=1e-3)


def test_workers_that_disagree_say_how(stack, tone_corpus, tmp_path):
    for worker in two_workers(
        stack,
        tone_corpus,
        tmp_path / "run",
        {"batch_size": 4, "max_duration": 1},
        max_rejected_share=1,
    ):
        worker.ends_with(1)
        assert "--batch_size is 8 on worker 0 and 4 on worker 1" in worker.said
        assert "the training corpus is 64 utterances" in worker.said
    assert runs.steps(tmp_path / "run") == []


@pytest.mark.parametrize(
    ("victim", "number"),
    [
        (1, signal.SIGKILL),
        pytest.param(0, signal.SIGKILL, marks=pytest.mark.slow),
        pytest.param(1, signal.SIGSTOP, marks=pytest.mark.slow),
    ],
)
def test_the_rest_exit_when_a_worker_dies_or_freezes(stack, tone_corpus, tmp_path, victim, number):
    workers = two_workers(stack, tone_corpus, tmp_path / "run", max_steps=99999, worker_timeout=60)
    workers[0].wait_for_step(2)
    workers[victim].send_signal(number)
    workers[1 - victim].ends_with(1)
    assert "Start all the workers again" in workers[1 - victim].said


@pytest.mark.slow
def test_the_rest_exit_when_a_live_worker_stalls(stack, tone_corpus, tmp_path):
    folder = tmp_path / "run"
    chief, other = two_workers(stack, tone_corpus, folder, {"worker_timeout": 30}, max_steps=99999)
    chief.wait_for_step(2)
    # Appending to a pipe that nobody reads blocks the chief, as a hung disk would.
    os.mkfifo(folder / "pipe")
    (folder / "pipe").replace(folder / "metrics.jsonl")
    other.ends_with(1)
    assert "No progress for 30 s (--worker_timeout)" in other.said


@pytest.mark.slow
def test_replicas_and_workers_agree_on_an4(stack, an4, tmp_path):
    settings = {"epochs": 1, "batch_size": 16, "learning_rate": 0.003, "warmup_steps": 100}
    settings |= {"conv_channels": 128, "n_hidden": 128, "rnn_layers": 2, "mel_bins": 40}
    for worker in two_workers(stack, an4 / "dev.csv", tmp_path / "workers", **settings):
        worker.ends_with(0)
    for replicas in (1, 2, 3):
        train(
            runs.config(
                an4 / "dev.csv", tmp_path / f"{replicas}", cpu_replicas=replicas, **settings
            )
        )
    assert min(runs.series(tmp_path / "1", "gradient_norm")) > 5
    for name in ("2", "3", "workers"):
        np.testing.assert_allclose(
            runs.series(tmp_path / name), runs.series(tmp_path / "1"), rtol=5e-5
        )


def test_two_hosts_train_and_a_third_cannot_connect(stack, tone_corpus, tmp_path):
    network = Network(stack)
    first, second, stranger = (network.host(f"10.77.0.{n}", f"fd77::{n}") for n in (1, 2, 3))
    # To the other host each name has a dead address too, and the second's resolves late.
    first.knows("10.77.0.1 first")
    second.knows("127.0.1.1 second", "10.77.0.9 first", "10.77.0.1 first", "fd77::1 first")
    environments = runs.worker_environments(["first:29500", "second:29500"])
    chief, other = (
        stack.enter_context(
            Trainer(tone_corpus, tmp_path / "run", env, host.prefix, max_steps=99999)
        )
        for env, host in zip(environments, (first, second), strict=True)
    )
    chief.wait_until(lambda: "is waiting" in chief.said and "is waiting" in other.said)
    first.knows("10.77.0.1 first", "fd77::9 second", "fd77::2 second", "10.77.0.2 second")
    chief.wait_for_step(2)
    for address in ("10.77.0.1", "fd77::1"):
        assert second.reaches(address, 29500)
        assert not stranger.reaches(address, 29500)
    assert not stranger.reaches("10.77.0.2", 29500)
    other.send_signal(signal.SIGTERM)
    chief.ends_with(143)
    other.ends_with(143)


def test_a_worker_that_never_comes_is_named(tone_corpus, tmp_path):
    addresses = runs.loopback_addresses(2)
    environment = runs.worker_environments(addresses)[0]
    with Trainer(tone_corpus, tmp_path / "run", environment, worker_timeout=2) as chief:
        chief.ends_with(1)
    assert f"2 s (--worker_timeout): worker 1 ({addresses[1]}) does not answer" in chief.said


def test_the_rest_exit_when_a_worker_is_lost_as_they_join(tone_corpus, tmp_path):
    addresses = runs.loopback_addresses(2)
    environment = runs.worker_environments(addresses)[0]
    with Trainer(tone_corpus, tmp_path / "run", environment, worker_timeout=5) as chief:
        wait_for_workers(Cluster(tuple(addresses), 1), runs.PATIENCE_SECONDS)
        chief.ends_with(1)
    assert "--worker_timeout" in chief.said.splitlines()[-1]


@pytest.mark.slow
def test_workers_exit_when_their_link_is_cut_and_resume_when_it_is_back(
    stack, tone_corpus, tmp_path
):
    network = Network(stack)
    hosts = [network.host(f"10.77.0.{number}") for number in (1, 2)]
    environments = runs.worker_environments(["10.77.0.1:29500", "10.77.0.2:29500"])
    folder = tmp_path / "run"

    def start(max_steps):
        settings = {"max_steps": max_steps, "checkpoint_steps": 5, "worker_timeout": 40}
        return [
            stack.enter_context(Trainer(tone_corpus, folder, env, host.prefix, **settings))
            for env, host in zip(environments, hosts, strict=True)
        ]

    workers = start(99999)
    workers[0].wait_for_step(12)
    hosts[1].ip("link set wire down")
    for worker in workers:
        worker.ends_with(1)
    hosts[1].ip("link set wire up")
    saved = read_latest(folder).step
    for worker in start(saved + 10):
        worker.ends_with(0)
        assert f"Resuming from step {saved}" in worker.said
    assert runs.steps(folder) == list(range(1, saved + 11))
