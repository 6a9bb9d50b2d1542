"""Peak memory of one `pretrained_gpu` step on its worst batch, on the CPU and in float32.

Flags go to `train`'s parser, after --flagfile=pretrained_gpu. No weights are read.
"""

import dataclasses
import resource
import sys

import numpy as np

from deepspeech_tf.cli.train import COMMAND
from deepspeech_tf.startup import use_onednn


def main() -> None:
    use_onednn(True)
    from deepspeech_tf.doctor.kernels import SyntheticStep
    from deepspeech_tf.encoders import choose_encoder
    from deepspeech_tf.encoders.pretrained.network import WindowedNetwork
    from deepspeech_tf.loading.batches import Batch, Labels

    places = ["--train_files=none", "--checkpoint_dir=none", "--precision=float32"]
    config, _ = COMMAND.parse(["--flagfile=pretrained_gpu", *places, *sys.argv[1:]])
    model, seconds = choose_encoder(config), config.max_duration / (1 - config.speed_perturbation)
    clips = int(config.batch_seconds // seconds) if config.batch_seconds else config.batch_size
    rows, config = (
        -(-clips // config.accumulation_steps),
        dataclasses.replace(config, batch_seconds=None),
    )
    audio = np.ones((rows, int(seconds * model.audio_sample_rate)), np.float32)
    inputs = WindowedNetwork(dataclasses.replace(model, layers=(1,))).front_end(
        audio, np.full(rows, audio.shape[1], np.int32)
    )
    ids, ones = np.tile(np.int32([0, 1]), (rows, 100)), np.ones(rows, np.float32)
    labels = {"characters": Labels(ids, np.full(rows, 200, np.int32))}
    batch = Batch(*map(np.asarray, inputs), labels, ones, np.arange(rows, dtype=np.int32), 0 * ones)

    rehearsal = SyntheticStep(config, ["/CPU:0"], [batch])
    rehearsal.step()
    count = sum(v.shape.num_elements() for v in rehearsal.assembly.variables.trainable.values())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{count / 1e6:.0f} million parameters, {rows} x {seconds:.1f} s: peak {peak:.1f} GB")


if __name__ == "__main__":
    main()
