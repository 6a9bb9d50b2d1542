import pytest

from deepspeech_tf.cli.doctor import COMMAND
from deepspeech_tf.doctor import kernels, machine
from deepspeech_tf.model.layers.rnn_cells import GruCell


def test_a_sound_machine_is_ready(capsys):
    assert COMMAND.run([]) == 0
    report = capsys.readouterr().out
    for subject in ("tensorflow 2.", "lstm against", "sparse CTC", "All-reduce", "s of audio/s"):
        assert subject in report
    assert "FAIL" not in report


def test_a_wrong_kernel_and_a_crash_are_failures_with_cures(capsys, monkeypatch):
    def crash(*_):
        raise RuntimeError("NCCL: unhandled system error")

    real_step = GruCell.step
    monkeypatch.setattr(GruCell, "step", lambda cell, x, *rest: real_step(cell, 1.1 * x, *rest))
    monkeypatch.setattr(kernels, "training", crash)
    assert COMMAND.run([]) == 1
    report = capsys.readouterr().out
    failures = [line for line in report.splitlines() if line.startswith("FAIL")]
    assert "gru against" in failures[0] and "--shm-size" in report and "ok   All-reduce" in report


@pytest.mark.parametrize(
    ("absent", "seen", "expected", "fails"),
    [
        (("libcuda.so.1",), 0, "--gpus all", False),
        (("libcudnn.so.9",), 0, "cannot load libcudnn.so.9", True),
        ((), 0, "unset CUDA_VISIBLE_DEVICES", True),
        ((), 1, "Some GPU, 81559 MiB, driver 570.1", False),
    ],
)
def test_each_broken_set_up_gets_its_cure(monkeypatch, tmp_path, absent, seen, expected, fails):
    if "libcuda.so.1" not in absent:
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '0, Some GPU, 81559 MiB, 570.1'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(machine, "_loads", lambda library: library not in absent)
    report = "\n".join(map(str, machine.gpu_setup(seen)))
    assert expected in report and ("FAIL" in report) == fails
