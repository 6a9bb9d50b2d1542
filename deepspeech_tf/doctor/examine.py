"""All the checks, in order. One that crashes is a finding, and the rest still run."""

from collections.abc import Callable, Iterator
from typing import Any

from deepspeech_tf.doctor import machine
from deepspeech_tf.doctor.finding import Finding
from deepspeech_tf.startup import import_tensorflow_quietly

_CURES = {
    "nccl": "in Docker, add --shm-size=1g or --ipc=host; NCCL_DEBUG=INFO says more",
    "memory": "stop other programs that use this GPU",
    "ptxas": "install the `gpu` extra, which brings ptxas and libdevice",
    "libdevice": "install the `gpu` extra, which brings ptxas and libdevice",
}


def examine() -> Iterator[Finding]:
    yield machine.versions()
    yield machine.audio_formats()
    import_tensorflow_quietly()
    from deepspeech_tf.cluster.devices import configure_devices
    from deepspeech_tf.config.training import DeviceConfig
    from deepspeech_tf.doctor import kernels

    def attempt(check: Callable[..., Finding], *arguments: Any) -> Finding:
        try:
            return check(*arguments)
        except Exception as error:
            text = " ".join(str(error).split())
            cures = (cure for word, cure in _CURES.items() if word in text.lower())
            subject = f"{check.__name__} {' '.join(map(str, arguments))}"
            return Finding(subject, text[-400:], next(cures, kernels.WRONG_RESULT_CURE))

    devices = configure_devices(DeviceConfig())
    on_gpu = "GPU" in devices[0]
    yield from machine.gpu_setup(len(devices) if on_gpu else 0)
    replicas = devices if on_gpu else configure_devices(DeviceConfig(cpu_replicas=2))
    for device in devices:
        yield from (attempt(kernels.recurrent_layer, device, cell) for cell in ("lstm", "gru"))
        yield from (attempt(kernels.ctc, device, form) for form in ("sparse", "dense_unique"))
        yield attempt(kernels.training, [device])
    yield attempt(kernels.all_reduce, replicas)
    if len(devices) > 1:
        yield attempt(kernels.training, devices)
