"""Finding the other workers of a run, from TF_CONFIG or from Slurm's variables."""

import dataclasses
import json
import os

import tensorflow as tf

from deepspeech_tf.errors import UserError

_resolvers = tf.distribute.cluster_resolver


@dataclasses.dataclass(frozen=True)
class Cluster:
    """Every worker's address, and which of them this is. The first is the chief."""

    addresses: tuple[str, ...] = ()
    index: int = 0

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    @property
    def has_peers(self) -> bool:
        return len(self.addresses) > 1

    @property
    def port(self) -> int:
        return self.endpoint(self.index)[1]

    def endpoint(self, index: int) -> tuple[str, int]:
        host, _, port = self.addresses[index].rpartition(":")
        return host.strip("[]"), int(port)

    def resolver(self, gpus: int) -> tf.distribute.cluster_resolver.ClusterResolver:
        spec = tf.train.ClusterSpec({"worker": list(self.addresses)})
        return _resolvers.SimpleClusterResolver(
            spec,
            task_type="worker",
            task_id=self.index,
            num_accelerators={"GPU": gpus},
            rpc_layer="grpc",
        )


def find_cluster(slurm_port: int) -> Cluster:
    if os.environ.get("TF_CONFIG", "").strip() not in ("", "{}"):
        return _from_tf_config(os.environ["TF_CONFIG"])
    # A batch script's own shell has no step, and is one worker whatever the job's size.
    if int(os.environ.get("SLURM_STEP_NUM_TASKS") or 1) > 1:
        return _from_slurm(slurm_port)
    return Cluster()


def _from_tf_config(text: str) -> Cluster:
    try:
        config = json.loads(text)
        jobs, task = config["cluster"], config["task"]
        members = [(job, i) for job in ("chief", "worker") for i in range(len(jobs.get(job, ())))]
        addresses = tuple(jobs[job][index] for job, index in members)
        ports = [int(address.rpartition(":")[2]) for address in addresses]
        if set(jobs) - {"chief", "worker"} or not all(0 < port < 1 << 16 for port in ports):
            raise ValueError
        return Cluster(addresses, members.index((task["type"], int(task["index"]))))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(
            "TF_CONFIG does not name this worker among its workers. Write it like "
            '{"cluster": {"worker": ["host-a:29500", "host-b:29500"]}, '
            '"task": {"type": "worker", "index": 0}}.'
        ) from None


def _from_slurm(port: int) -> Cluster:
    try:
        # Slurm has already given each task its GPUs, so the resolver is told to hand out none.
        resolver = _resolvers.SlurmClusterResolver(
            port_base=port, gpus_per_node=1 << 16, gpus_per_task=1, auto_set_gpu=False
        )
        return Cluster(tuple(resolver.cluster_spec().job_tasks("worker")), resolver.task_id)
    except (RuntimeError, ValueError, KeyError) as error:
        raise UserError(f"Slurm's variables are incomplete ({error}): start with srun.") from error
