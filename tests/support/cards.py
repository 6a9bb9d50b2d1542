"""What TensorFlow and cuDNN report on a machine with the given cards."""

import ctypes
from types import SimpleNamespace

import tensorflow as tf

CAPABILITIES = {"GTX 980": (5, 2), "P100": (6, 0), "GTX 1080": (6, 1), "V100": (7, 0), "T4": (7, 5)}


def pretend_cards(monkeypatch, names, cudnn_version, gigabytes=16):
    gpus = [tf.config.PhysicalDevice(f"/physical_device:GPU:{n}", "GPU") for n in range(len(names))]
    visible, real_list, real_load = list(gpus), tf.config.list_physical_devices, ctypes.CDLL
    cudnn = SimpleNamespace(cudnnGetVersion=lambda: cudnn_version)

    def total_memory(size, device):
        size.contents.value = int(gigabytes * 1e9)

    driver = SimpleNamespace(
        cuInit=lambda _: 0, cuDeviceGet=lambda *_: 0, cuDeviceTotalMem_v2=total_memory
    )
    pretended = {"libcudnn.so.9": cudnn, "libcuda.so.1": driver}

    def details(gpu):
        name = names[gpus.index(gpu)]
        return {"device_name": name, "compute_capability": CAPABILITIES[name]}

    def set_visible(chosen, _):
        visible[:] = chosen

    monkeypatch.setattr(
        tf.config, "list_physical_devices", lambda kind: gpus if kind == "GPU" else real_list(kind)
    )
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: visible)
    monkeypatch.setattr(tf.config, "set_visible_devices", set_visible)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", details)
    monkeypatch.setattr(
        ctypes, "CDLL", lambda name, *a, **k: pretended.get(name) or real_load(name, *a, **k)
    )
