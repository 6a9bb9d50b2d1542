"""Draws the README's picture: plot_run.py CHECKPOINT_DIR PICTURE. Needs matplotlib."""

import json
import sys
from pathlib import Path

from matplotlib import pyplot


def main(checkpoint_dir: str, picture: str) -> None:
    lines = Path(checkpoint_dir, "metrics.jsonl").read_text().splitlines()
    records = [json.loads(line) for line in lines]

    def curve(name: str, scale: float = 1) -> tuple[list[int], list[float]]:
        points = [record for record in records if name in record]
        return [point["step"] for point in points], [scale * point[name] for point in points]

    figure, (losses, errors) = pyplot.subplots(1, 2, figsize=(9, 2.8), layout="constrained")
    losses.plot(*curve("ctc_loss"), color="0.7", linewidth=0.7, label="training batch, augmented")
    losses.plot(*curve("dev_loss"), label="dev")
    losses.set(ylabel="CTC loss", yscale="log")
    errors.plot(*curve("dev_wer", 100), label="dev words")
    errors.plot(*curve("dev_cer", 100), label="dev characters")
    errors.set(ylabel="greedy error rate, %", ylim=(0, 60))
    for axes in (losses, errors):
        axes.set_xlabel("step")
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
