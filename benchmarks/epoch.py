"""What surrounds the step: a real epoch beside bare steps, padding, and the pipeline alone.

A real epoch is any but the first, so a small corpus's clips come from memory. The other figures
decode every clip, as a large corpus does. Flags that are not listed here go to `train`'s parser,
as in --flagfile=an4 --train_files=...
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable, Iterable

from harness import median_seconds, publish_report

from deepspeech_tf.cli.train import COMMAND
from deepspeech_tf.cluster.discovery import Cluster
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.loading.batches import BatchLoader
from deepspeech_tf.loading.encoder_inputs import AudioInputs
from deepspeech_tf.loading.pipeline import distributed_batches, reading
from deepspeech_tf.loading.schedule import BatchSchedule
from deepspeech_tf.startup import keep_freed_memory
from deepspeech_tf.training.resolver import Origins
from deepspeech_tf.training.run_data import read_run_data
from deepspeech_tf.training.state import first_plan
from deepspeech_tf.training.training_model import TrainingModel

ROUNDS = 7


def measure(flags: list[str], folder: str) -> dict[str, float]:
    config, _ = COMMAND.parse([*flags, f"--checkpoint_dir={folder}", "--accumulation_steps=1"])
    inputs, workers = read_run_data(Origins(config), is_chief=False), Workers(Cluster(), config)
    plan = first_plan(inputs.train.utterances, config, config.speed_perturbation)
    model = TrainingModel(workers.strategy, inputs.spec, config, workers.on_gpu)
    schedule, count = BatchSchedule(inputs.train.utterances, plan), plan.steps_per_epoch

    decoding = inputs.reading(AudioInputs(inputs.spec.model)).train

    def epochs(first: int, last: int, loader: BatchLoader = decoding) -> object:
        steps = range(first * count + 1, (last + 1) * count + 1)
        return distributed_batches(
            workers.strategy,
            loader,
            model.encoder.front_end,
            schedule.rows_at,
            steps,
            schedule.sizes.fixed_rows,
        )

    started = time.process_time()
    ready = list(itertools.islice(epochs(1, 3), 3 * count))[:count]
    core_seconds = (time.process_time() - started) / 3
    parts = [part for batch in ready for part in workers.strategy.experimental_local_results(batch)]
    real_frames = sum(float((p.lengths.numpy() * p.weights.numpy()).sum()) for p in parts)
    all_frames = sum(part.inputs.shape[0] * part.inputs.shape[1] for part in parts)

    dataset = epochs(2, 2 + ROUNDS, inputs.train)
    step = model.train_step(dataset.element_spec, schedule.sizes.most_rows)

    def epoch_of(batches: Iterable[object]) -> Callable[[], object]:
        return lambda: [step([batch], 1, 1e-4) for batch in itertools.islice(batches, count)]

    with reading(dataset) as fresh, reading(epochs(2, 2 + ROUNDS)) as decoded:
        ways = {"real": epoch_of(fresh), "decoding": epoch_of(decoded), "bare": epoch_of(ready)}
        seconds = median_seconds(ways, ROUNDS)
    audio_seconds = float(schedule.durations.sum())
    return {
        "real_audio_seconds_per_second": audio_seconds / seconds["real"],
        "real_rate_over_bare_rate": seconds["bare"] / seconds["real"],
        "decoding_rate_over_bare_rate": seconds["bare"] / seconds["decoding"],
        "padding_share": 1 - real_frames / all_frames,
        "pipeline_audio_seconds_per_core_second": audio_seconds / core_seconds,
        "pipeline_cores_for_these_devices": core_seconds / seconds["bare"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--report_file", help="also write the figures here as JSON")
    arguments, flags = parser.parse_known_args()
    keep_freed_memory()  # As the command does.
    with tempfile.TemporaryDirectory() as folder:
        report = measure(flags, folder)
    publish_report(report, arguments.report_file)


if __name__ == "__main__":
    main()
