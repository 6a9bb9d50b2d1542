"""An epoch of the head over a frozen encoder, beside the same shapes and batches in PyTorch.

Needs what the project does not install: ./run uv pip install torch
Ours is `train`'s own: it reads every state from the encoder cache, which it fills first. PyTorch
holds them in memory, and ignores lengths, which is its fastest way. Other flags go to `train`'s
parser, as in --flagfile=pretrained_cpu --train_files=...
"""

import argparse
import collections
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import publish_report

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # As the command does.

from deepspeech_tf import TrainConfig
from deepspeech_tf.artifacts.frozen_weights import store_frozen
from deepspeech_tf.cli.train import COMMAND
from deepspeech_tf.cluster.discovery import Cluster
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.loading.cached_states import CachedStates
from deepspeech_tf.loading.frozen_encoder import FrozenEncoder
from deepspeech_tf.loading.pipeline import distributed_batches, reading
from deepspeech_tf.loading.schedule import BatchSchedule
from deepspeech_tf.startup import keep_freed_memory
from deepspeech_tf.training.first_weights import pretrained_weights
from deepspeech_tf.training.resolver import Origins
from deepspeech_tf.training.run_data import RunData, read_run_data
from deepspeech_tf.training.state import first_plan
from deepspeech_tf.training.training_model import TrainingModel


def with_states(config: TrainConfig) -> RunData:
    data = read_run_data(Origins(config), is_chief=False)
    encoder = FrozenEncoder(data.spec.model, pretrained_weights(data.spec.model, None))
    frozen = store_frozen(Path(config.checkpoint_dir), encoder.own_weights(), writes=False)
    states = CachedStates(config.encoder_cache_dir, encoder, frozen.digests())
    collections.deque(states.fill(data.train.utterances, encoder), maxlen=0)
    return data.reading(states)


def pytorch_epoch(
    config: TrainConfig, data: RunData, schedule: BatchSchedule, steps: int
) -> Callable[[], None]:
    import torch
    from baselines.with_pytorch import Model, PyTorchTrainer
    from torch.nn.utils.rnn import pad_sequence

    rows, alphabet = data.train.utterances, data.spec.alphabet
    states = [torch.from_numpy(data.train.inputs.read(row)) for row in rows]
    labels = [torch.tensor(alphabet.encode(row.text)) for row in rows]
    model = Model(config, alphabet.num_classes, False, states[0].shape[1])
    stride = data.spec.model.head.time_stride
    trainer = PyTorchTrainer(config, model, alphabet.num_classes, [])

    def epoch() -> None:
        for step in range(1, steps + 1):
            indices = schedule.rows_at(step).indices
            inputs = pad_sequence([states[i] for i in indices], batch_first=True).float()
            inputs *= torch.rand(len(indices), 1, inputs.shape[2]) > 0.2
            frames = torch.tensor([-(-len(states[i]) // stride) for i in indices])
            texts = [labels[i] for i in indices]
            trainer.update(inputs, frames, torch.cat(texts), torch.tensor([*map(len, texts)]))

    return epoch


def measure(config: TrainConfig, rounds: int) -> dict[str, float]:
    data, workers = with_states(config), Workers(Cluster(), config)
    plan = first_plan(data.train.utterances, config, config.speed_perturbation)
    model = TrainingModel(workers.strategy, data.spec, config, workers.on_gpu)
    schedule, steps = BatchSchedule(data.train.utterances, plan), plan.steps_per_epoch
    dataset = distributed_batches(
        workers.strategy,
        data.train,
        model.encoder.front_end,
        schedule.rows_at,
        range(1, (rounds + 1) * steps + 1),
        schedule.sizes.fixed_rows,
    )
    step = model.train_step(dataset.element_spec, schedule.sizes.most_rows)
    times = collections.defaultdict(list)
    with reading(dataset) as batches:
        contenders = {
            "ours": lambda: [step([each], 1, 1e-4) for each in itertools.islice(batches, steps)],
            "pytorch": pytorch_epoch(config, data, schedule, steps),
        }
        for _, (name, epoch) in itertools.product(range(rounds + 1), contenders.items()):
            started = time.process_time(), time.perf_counter()
            epoch()
            times[f"{name}_cpu_seconds"].append(time.process_time() - started[0])
            times[f"{name}_seconds"].append(time.perf_counter() - started[1])
    report = {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
    for unit in ("cpu_seconds", "seconds"):
        report[f"our_speed_by_{unit}"] = report[f"pytorch_{unit}"] / report[f"ours_{unit}"]
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--report_file", help="also write the figures here as JSON")
    parser.add_argument("--rounds", type=int, default=2, help="timed epochs, after one that is not")
    arguments, flags = parser.parse_known_args()
    keep_freed_memory()  # As the command does. It helps PyTorch too.
    with tempfile.TemporaryDirectory() as folder:
        config, _ = COMMAND.parse([*flags, f"--checkpoint_dir={folder}"])
        publish_report(measure(config, arguments.rounds), arguments.report_file)


if __name__ == "__main__":
    main()
