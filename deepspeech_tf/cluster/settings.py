"""Settings that choose a run's devices."""

from dataclasses import dataclass

from deepspeech_tf.errors import UserError
from deepspeech_tf.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class DeviceConfig(Settings):
    """Devices."""

    num_gpus: int | None = setting(
        None,
        "GPUs to use on this host; 0 is the CPU. Default: all.",
        at_least=0,
        replaces="gpu_ids",
    )
    gpu_ids: tuple[int, ...] = setting(
        (), "Which GPUs to use on this host, from 0.", at_least=0, replaces="num_gpus"
    )
    cpu_replicas: int | None = setting(
        None, "Train on this many logical CPUs and no GPU.", at_least=1, at_most=64
    )
    precision: str = setting(
        "float32",
        "Number type of the encoder's products and convolutions while training.",
        choices=("float32", "mixed_float16", "mixed_bfloat16"),
    )
    accumulation_steps: int = setting(
        1, "Split each batch into this many parts, to save memory.", at_least=1
    )
    loader_processes: int = setting(
        0,
        "Processes on each host that decode and augment audio, for more GPUs than one process can "
        "feed. With 0, the trainer's own threads do it. The batches are the same either way.",
        at_least=0,
        at_most=256,
    )
    ctc_form: str = setting(
        "auto",
        "Which form of tf.nn.ctc_loss runs. They agree; auto takes the fastest.",
        choices=("auto", "sparse", "dense", "dense_unique"),
    )
    worker_port: int = setting(
        29500, "First port that workers under Slurm listen on.", at_least=1024, at_most=65000
    )
    worker_timeout: float = setting(
        300.0,
        "With several workers: seconds without progress before a worker gives up and exits.",
        at_least=1,
    )

    def _check(self) -> None:
        if self.num_gpus is not None and self.gpu_ids:
            raise UserError("--num_gpus and --gpu_ids set the same thing: give only one.")
        if self.cpu_replicas and (self.num_gpus or self.gpu_ids):
            raise UserError(
                "--cpu_replicas uses no GPU: drop it, or drop --num_gpus and --gpu_ids."
            )
        if len(set(self.gpu_ids)) < len(self.gpu_ids):
            raise UserError("--gpu_ids names a GPU twice: remove one.")
