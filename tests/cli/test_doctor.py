import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf.cli.doctor import COMMAND
from deepspeech_tf.doctor import kernels, machine, steps
from deepspeech_tf.doctor.machine import Finding
from deepspeech_tf.encoders import ENCODERS, FAMILIES
from deepspeech_tf.model.layers import attention
from deepspeech_tf.model.layers.rnn_cells import GruCell
from tests.support.cards import pretend_cards


@pytest.mark.slow
def test_a_sound_machine_is_ready(capsys):
    assert COMMAND.run([]) == 0
    report = capsys.readouterr().out
    for subject in ("tensorflow 2.", "lstm against", "256 labels", "All-reduce", "s of audio/s"):
        assert subject in report
    assert "FAIL" not in report and all(f"{name} step in float32" in report for name in ENCODERS)
    assert report.count("```") == 2 and str(Path.home()) not in report


def test_a_wrong_kernel_and_a_crash_are_failures_with_cures(capsys, monkeypatch):
    def crash(*_):
        raise RuntimeError("NCCL: unhandled system error")

    real_step = GruCell.step
    monkeypatch.setattr(GruCell, "step", lambda cell, x, *rest: real_step(cell, 1.1 * x, *rest))
    monkeypatch.setattr(steps, "training", crash)
    monkeypatch.setattr(steps, "encoder_step", crash)
    monkeypatch.setattr(kernels, "ctc", crash)
    assert COMMAND.run([]) == 1
    report = capsys.readouterr().out
    failures = [line for line in report.splitlines() if line.startswith("FAIL")]
    assert "gru against" in failures[0] and "--shm-size" in report and "ok   All-reduce" in report


@pytest.mark.parametrize(("cards", "checked"), [(["V100"], "/CPU:0"), (["V100", "T4"], "/GPU:0")])
def test_an_unsupported_card_is_named_and_the_rest_is_checked(capsys, monkeypatch, cards, checked):
    pretend_cards(monkeypatch, cards, 92900)
    asked = []

    def check(device, *what):
        asked.append(what)
        return Finding(str(device), "checked")

    for name in ("recurrent_layer", "ctc", "all_reduce"):
        monkeypatch.setattr(kernels, name, check)
    for name in ("training", "encoder_step", "frozen_pass"):
        monkeypatch.setattr(steps, name, check)
    assert COMMAND.run([]) == 1
    report = capsys.readouterr().out
    assert "FAIL GPU 0 (V100, compute capability 7.0): cuDNN 9.29 has no kernels" in report
    assert f"{checked}: checked" in report and "/GPU:1" not in report and "memory" not in report
    precisions = ["float32", "mixed_float16", "mixed_bfloat16"][: 3 if "GPU" in checked else 1]
    assert {*itertools.product(ENCODERS, precisions)} <= {*asked}


@pytest.mark.slow
@pytest.mark.parametrize("name", ENCODERS)
def test_sound_arithmetic_in_16_bits_is_within_the_tolerances(name):
    findings = [steps.encoder_step("/CPU:0", name, p) for p in ("mixed_float16", "mixed_bfloat16")]
    findings += [steps.frozen_pass("/CPU:0", name)] if name in FAMILIES else []
    assert not any(finding.cure for finding in findings), findings


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conformer", "whisper"])
def test_attention_to_padding_fails_an_encoders_step(name, monkeypatch):
    steps.encoder_step("/CPU:0", name, "float32")
    monkeypatch.setattr(attention, "_NEVER_ATTENDED", 0.0)
    assert steps.encoder_step("/CPU:0", name, "float32").cure


def test_a_kernel_that_skips_padding_fails_although_fresh_memory_is_zero(monkeypatch):
    """The kernel here leaves in its padding whatever was last filled in on its device."""
    memory, real_fill, real_ctc_loss = tf.Variable(0.0), tf.fill, kernels.ctc_loss

    def fill(shape, value, *more, **options):
        if tf.executing_eagerly():
            memory.assign(np.float32(value))
        return real_fill(shape, value, *more, **options)

    def careless(logits, frames, *labels, form, **options):
        result = real_ctc_loss(logits, frames, *labels, **options)
        is_written = (tf.range(tf.shape(logits)[0])[:, None] < frames) | (form != "sparse")
        return result._replace(gradient=tf.where(is_written[:, :, None], result.gradient, memory))

    monkeypatch.setattr(kernels, "ctc_loss", careless)
    assert not kernels.ctc("/CPU:0", "sparse").cure
    monkeypatch.setattr(tf, "fill", fill)
    assert kernels.ctc("/CPU:0", "sparse").cure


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


def test_states_that_are_not_finite_fail_though_training_would_mend_them(monkeypatch):
    def states(encoder):
        return lambda clips: [np.full((2, 3), np.nan if "16" in encoder.precision else 1.0)] * 3

    monkeypatch.setattr(steps.FrozenEncoder, "_pass", property(states))
    assert steps.frozen_pass("/CPU:0", "whisper").cure


def test_an_install_without_tensorflow_is_ready_to_transcribe(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    assert COMMAND.run([]) == 0
    report = capsys.readouterr().out
    assert report.count("```") == 2 and "Ready to run ONNX exports." in report
