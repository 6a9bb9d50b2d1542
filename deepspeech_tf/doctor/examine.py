"""All the checks, in order. One that crashes is a finding, and the rest still run."""

import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

from deepspeech_tf.doctor import machine
from deepspeech_tf.doctor.machine import Finding
from deepspeech_tf.startup import has_tensorflow, import_tensorflow_quietly, native_stderr_held_back

_CURES = {
    "nccl": "in Docker, add --shm-size=1g or --ipc=host; NCCL_DEBUG=INFO says more",
    "memory": "stop other programs that use this GPU",
    "ptxas": "install the `gpu` extra, which brings ptxas and libdevice",
    "libdevice": "install the `gpu` extra, which brings ptxas and libdevice",
}


def examine() -> Iterator[Finding]:
    yield machine.versions()
    yield machine.system()
    yield machine.audio_formats()
    if not has_tensorflow():
        return
    import_tensorflow_quietly()
    import tensorflow as tf

    from deepspeech_tf.cluster.devices import (
        NO_KERNEL,
        configure_devices,
        describe_gpu,
        missing_kernels,
    )
    from deepspeech_tf.cluster.settings import DeviceConfig
    from deepspeech_tf.doctor import kernels, steps
    from deepspeech_tf.encoders import ENCODERS, FAMILIES

    def attempt(check: Callable[..., Finding], *arguments: Any) -> Finding:
        try:
            return check(*arguments)
        except Exception as error:
            text = " ".join(str(error).replace(os.path.expanduser("~"), "~").split())
            known = {} if NO_KERNEL.search(text) else _CURES
            cures = (cure for word, cure in known.items() if word in text.lower())
            subject = f"{check.__name__} {' '.join(map(str, arguments))}"
            return Finding(subject, text[-400:], next(cures, kernels.WRONG_RESULT_CURE))

    with native_stderr_held_back():
        gpus = tf.config.list_physical_devices("GPU")
    yield from machine.gpu_setup(len(gpus))
    usable = []
    for index, gpu in enumerate(gpus):
        if missing := missing_kernels(gpu):
            yield Finding(describe_gpu(gpu), *missing)
        else:
            usable.append(index)
    chosen = DeviceConfig(gpu_ids=tuple(usable)) if usable else DeviceConfig(cpu_replicas=2)
    replicas = configure_devices(chosen)
    devices = replicas if usable else replicas[:1]
    for device in devices:
        yield from (attempt(kernels.recurrent_layer, device, cell) for cell in ("lstm", "gru"))
        yield from (attempt(kernels.ctc, device, form) for form in ("sparse", "dense_unique"))
        yield attempt(steps.training, [device])
        # A CPU takes many times as long in 16 bits, unless it has instructions for them.
        for name, precision in itertools.product(
            ENCODERS, steps.PRECISIONS[: None if usable else 1]
        ):
            yield attempt(steps.encoder_step, device, name, precision)
    if usable:
        yield from (attempt(steps.frozen_pass, devices[0], name) for name in FAMILIES)
    yield attempt(kernels.all_reduce, replicas)
    if len(devices) > 1:
        yield attempt(steps.training, devices)
