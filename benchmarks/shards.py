"""The data loader's rate on shuffled shards, beside the same clips as plain files.

Flags that are not listed here go to `train`'s parser, as in --train_files=...
"""

import argparse
import dataclasses
import itertools
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from deepspeech_tf.loading.clips import AudioClips
from interleaving import median_seconds

from deepspeech_tf import TrainConfig
from deepspeech_tf.cli.train import COMMAND
from deepspeech_tf.cluster.discovery import Cluster
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.data.audio.sources import source_of
from deepspeech_tf.data.corpus import read_corpus
from deepspeech_tf.loading.pipeline import distributed_batches
from deepspeech_tf.loading.schedule import BatchSchedule
from deepspeech_tf.training.run_data import read_inputs
from deepspeech_tf.training.state import first_plan
from deepspeech_tf.training.training_model import TrainingModel

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.shards import SHARD_WRITERS


def shuffled_epoch(config: TrainConfig) -> Callable[[], object]:
    inputs, workers = read_inputs(config, None, is_chief=False), Workers(Cluster(), config)
    plan = first_plan(inputs.train.utterances, config, config.speed_perturbation)
    front_end = TrainingModel(
        workers.strategy, inputs.spec, config, workers.on_gpu
    ).encoder.front_end
    rows_at, count = BatchSchedule(inputs.train.utterances, plan).rows_at, plan.steps_per_epoch
    steps = range(count + 1, 2 * count + 1)
    decoding = inputs.reading(AudioClips(inputs.spec.model)).train
    batches = distributed_batches(
        workers.strategy, decoding, front_end, rows_at, steps, config.batch_size
    )
    return lambda: sum(1 for _ in itertools.islice(batches, count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rounds", type=int, default=3)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        config, _ = COMMAND.parse([*flags, f"--checkpoint_dir={folder}"])
        rows = [
            (Path(row.audio).read_bytes(), row.text, row.speaker)
            for row in read_corpus(config.train_files, config)
        ]
        epochs, preparation = {"files": shuffled_epoch(config)}, {}
        for layout in ("webdataset", "parquet"):
            SHARD_WRITERS[layout](shards := Path(folder, layout), rows, per_shard=250)
            started = time.perf_counter()
            for row in read_corpus([shards], config):
                source_of(row.audio).open().close()
            preparation[layout] = time.perf_counter() - started
            epochs[layout] = shuffled_epoch(dataclasses.replace(config, train_files=(str(shards),)))
        seconds = median_seconds(epochs, arguments.rounds)
    report = {
        layout: {"rate_over_files": seconds["files"] / seconds[layout], "preparation_seconds": once}
        for layout, once in preparation.items()
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
