"""The replicas of a run, on one host or several, and what its workers tell each other."""

import faulthandler
import functools
import json
import logging
import os
from typing import Any

import numpy as np
import tensorflow as tf

from deepspeech_tf.cluster.devices import configure_devices, mirrored_strategy
from deepspeech_tf.cluster.discovery import Cluster
from deepspeech_tf.cluster.firewall import admitting_only
from deepspeech_tf.cluster.roll_call import wait_for_workers
from deepspeech_tf.cluster.settings import DeviceConfig
from deepspeech_tf.errors import UserError

log = logging.getLogger(__name__)


class Workers:
    def __init__(self, cluster: Cluster, config: DeviceConfig) -> None:
        self.cluster = cluster
        self.devices = configure_devices(config)
        self.on_gpu = "GPU" in self.devices[0]
        if not cluster.has_peers:
            self.strategy = mirrored_strategy(*self.devices)
            return
        if (config.cpu_replicas or 1) > 1:
            raise UserError("--cpu_replicas is for one host: with several workers, drop it.")
        self.strategy = _join(cluster, len(self.devices) * self.on_gpu, config.worker_timeout)
        self._gather = tf.function(
            self._gather_bytes, input_signature=[tf.TensorSpec([None], tf.int64)], autograph=False
        )

    def exchange(self, message: Any) -> list[Any]:
        """Every worker's JSON `message`, the chief's first. All must call it at the same point."""
        if not self.cluster.has_peers:
            return [message]
        line = np.frombuffer(json.dumps(message).encode() + b"\n", np.uint8)
        lines = self._gather(line.astype(np.int64)).numpy().astype(np.uint8).tobytes().splitlines()
        return [json.loads(line) for line in lines[:: len(self.devices)]]

    def _gather_bytes(self, line: tf.Tensor) -> tf.Tensor:
        return self.strategy.gather(self.strategy.run(tf.identity, (line,)), axis=0)

    def require_agreement(self, facts: dict[str, Any]) -> None:
        chief, *others = self.exchange(facts)
        differences = [
            f"{name} is {chief.get(name)} on worker 0 and {other.get(name)} on worker {number}"
            for number, other in enumerate(others, 1)
            for name in chief | other
            if chief.get(name) != other.get(name)
        ]
        if differences:
            raise UserError(
                f"The workers disagree: {'; '.join(differences[:10])}. Give each the same flags, "
                "the same corpus and the same shared --checkpoint_dir."
            )


@functools.cache  # TensorFlow's server keeps its port, so a later run in this process shares it.
def _join(cluster: Cluster, gpus: int, timeout: float) -> tf.distribute.Strategy:
    log.info("Worker %d of %d is waiting for the others.", cluster.index, len(cluster.addresses))
    hosts = wait_for_workers(cluster, timeout)
    # Left to choose, TensorFlow sends GPUs' gradients round a ring over gRPC.
    ways = tf.distribute.experimental.CommunicationImplementation
    options = tf.distribute.experimental.CommunicationOptions(
        implementation=ways.NCCL if gpus else ways.RING
    )
    # Joining holds the GIL. Only this timer fires without it, and it can print nothing but stacks.
    log.info("All have come. If one is lost as they join, --worker_timeout ends this worker.")
    with admitting_only(hosts, cluster.port), open(os.devnull, "w") as nowhere:
        faulthandler.dump_traceback_later(timeout, exit=True, file=nowhere)
        try:
            return tf.distribute.MultiWorkerMirroredStrategy(cluster.resolver(gpus), options)
        finally:
            faulthandler.cancel_dump_traceback_later()
