"""Starting tiny training runs, in this process or in real ones, and reading what they leave."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from deepspeech_tf import TrainConfig
from deepspeech_tf.artifacts.checkpoints import read_latest
from deepspeech_tf.settings import shown
from tests.support import tones

BASE = tones.TINY_MODEL | tones.QUICK_RECIPE | {"log_steps": 1}
PATIENCE_SECONDS = 240


def config(corpus, folder, **settings):
    return TrainConfig(train_files=corpus, checkpoint_dir=folder, **BASE | settings)


def records(folder):
    path = Path(folder) / "metrics.jsonl"
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def series(folder, name="loss"):
    return [record[name] for record in records(folder) if name in record]


def steps(folder, name="loss"):
    return [record["step"] for record in records(folder) if name in record]


def assert_same_arrays(first, second):
    ours, theirs = read_latest(first), read_latest(second)
    assert ours.step == theirs.step
    assert ours.arrays.keys() == theirs.arrays.keys()
    for group, arrays in ours.arrays.items():
        for name, array in arrays.items():
            np.testing.assert_array_equal(array, theirs.arrays[group][name], f"{group}/{name}")


class Trainer(subprocess.Popen):
    """`train` in a process of its own. Leaving the `with` block kills it if it still runs."""

    def __init__(self, corpus, folder, environment=None, prefix=(), **settings):
        self.folder = Path(folder)
        settings = {"train_files": corpus, "checkpoint_dir": folder} | BASE | settings
        flags = [f"--{name}={shown(value)}" for name, value in settings.items()]
        self._log = self.folder.with_name(f"{self.folder.name}-{time.time_ns()}.log")
        with self._log.open("w") as log:
            super().__init__(
                [*prefix, sys.executable, "-m", "deepspeech_tf.cli.train", *flags],
                env=os.environ | (environment or {}),
                stdout=log,
                stderr=log,
            )

    @property
    def said(self):
        return self._log.read_text()

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert self.poll() is None and time.monotonic() < deadline, self.said
            time.sleep(0.005)

    def wait_for_step(self, step):
        self.wait_until(
            lambda: "to train" in self.said and max(steps(self.folder), default=0) >= step
        )

    def ends_with(self, status):
        assert self.wait(PATIENCE_SECONDS) == status, self.said
        assert "Traceback" not in self.said, self.said

    def __exit__(self, *_):
        self.kill()
        self.wait()


def loopback_addresses(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
    for listener in listeners:
        listener.close()
    return addresses


def worker_environments(addresses):
    tasks = [{"type": "worker", "index": index} for index in range(len(addresses))]
    return [{"TF_CONFIG": json.dumps({"cluster": {"worker": addresses}, "task": t})} for t in tasks]


def two_workers(stack, corpus, folder, second=None, **settings):
    """Start two workers on loopback. `second` overrides settings on the one that is not chief."""
    environments = worker_environments(loopback_addresses(2))
    return [
        stack.enter_context(Trainer(corpus, folder, environment, **settings | own))
        for environment, own in zip(environments, ({}, second or {}), strict=True)
    ]
