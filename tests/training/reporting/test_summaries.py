import resource

import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from deepspeech_tf.errors import UserError
from deepspeech_tf.training.reporter import Summaries


def steps_of(folder, tag):
    events = [e for file in sorted(folder.iterdir()) for e in EventFileLoader(str(file)).Load()]
    return [event.step for event in events for value in event.summary.value if value.tag == tag]


def write(summaries, steps):
    for step in steps:
        summaries.scalars(step, {"train/loss": 1 / step})
        summaries.scalars(step, {"dev/wer": 0.5})
        summaries.histograms(step, {"weights/kernel": tf.range(9.0)})
        summaries.transcripts(step, [("a b", "a")])


def test_each_step_shows_once_after_a_kill_in_mid_record(tmp_path):
    write(Summaries(tmp_path, lambda step, is_dev: False), [1, 2, 3, 4])
    (first,) = tmp_path.iterdir()
    first.write_bytes(first.read_bytes()[:-5])
    first.rename(tmp_path / "events.out.tfevents.000000.1")  # As version 0.1.0 names it.
    resumed = Summaries(tmp_path, lambda step, is_dev: step <= (1 if is_dev else 2))
    write(resumed, [3, 4])
    for tag in ("train/loss", "weights/kernel", "samples"):
        assert steps_of(tmp_path, tag) == [1, 2, 3, 4]
    assert steps_of(tmp_path, "dev/wer") == [1, 3, 4]


def test_a_full_disk_is_explained_and_costs_no_earlier_event(tmp_path):
    summaries = Summaries(tmp_path, lambda step, is_dev: True)
    write(summaries, [1])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(UserError, match=r"Cannot write .*: File too large\. Free some"):
            write(summaries, [2])
        with pytest.raises(UserError, match="Cannot write"):
            Summaries(tmp_path, lambda step, is_dev: True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert steps_of(tmp_path, "train/loss") == [1]
