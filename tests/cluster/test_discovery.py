import json

import pytest

from deepspeech_tf import UserError
from deepspeech_tf.cluster.discovery import Cluster, find_cluster


def test_tf_config_puts_the_chief_first(monkeypatch):
    jobs = {"worker": ["b:1", "c:1"], "chief": ["a:1"]}
    monkeypatch.setenv(
        "TF_CONFIG", json.dumps({"cluster": jobs, "task": {"type": "worker", "index": 1}})
    )
    assert find_cluster(2000) == Cluster(("a:1", "b:1", "c:1"), 2)


@pytest.mark.parametrize(
    "text",
    [
        "{worker}",
        "[]",
        '{"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 1}}',
        '{"cluster": {"worker": ["a:70000"]}, "task": {"type": "worker", "index": 0}}',
        '{"cluster": {"worker": ["a"]}, "task": {"type": "worker", "index": 0}}',
        '{"cluster": {"worker": ["a:1"], "ps": ["b:1"]}, "task": {"type": "worker", "index": 0}}',
    ],
)
def test_a_bad_tf_config_is_explained(monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(UserError, match="TF_CONFIG"):
        find_cluster(2000)


def test_slurm_steps_are_workers_and_a_batch_shell_is_not(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "3")
    assert not find_cluster(2000).has_peers
    step = {"NUM_TASKS": "3", "NODELIST": "gpu[08-09]", "TASKS_PER_NODE": "2,1"}
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_STEP_{name}", value)
    monkeypatch.setenv("SLURM_PROCID", "2")
    assert find_cluster(2000) == Cluster(("gpu08:2000", "gpu08:2001", "gpu09:2000"), 2)
