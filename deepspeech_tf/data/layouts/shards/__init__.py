"""Corpora whose audio lies inside tar, Parquet or Arrow files: one shard, a pattern or a folder."""

import collections
import fnmatch
import glob
import os
import re
from collections.abc import Iterator

from deepspeech_tf.data.audio.sources import SHARD_SUFFIXES
from deepspeech_tf.data.audio.sources.parquet import is_arrow
from deepspeech_tf.data.audio.sources.tar import TAR_SUFFIXES
from deepspeech_tf.data.layouts.paths import names_a_split, walk_folders
from deepspeech_tf.data.layouts.row_parsing import Row
from deepspeech_tf.data.layouts.shards.arrow import listed_shards, read_arrow
from deepspeech_tf.data.layouts.shards.parquet import read_parquet
from deepspeech_tf.data.layouts.shards.webdataset import read_webdataset
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.errors import UserError

_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}")
_NUMBERING = re.compile(r"\d+(-of-\d+(-[0-9a-f]{16})?)?(?=\D*$)")


def names_shards(path: str) -> bool:
    return path.lower().endswith(SHARD_SUFFIXES) and not os.path.isdir(path)


def read_shards(pattern: str, config: ReadingConfig) -> Iterator[Row]:
    """`pattern` is a path, which may hold * or a range such as {000..127}."""
    for shard in _expand(pattern):
        is_tar = shard.lower().endswith(TAR_SUFFIXES)
        read = read_webdataset if is_tar else read_arrow if is_arrow(shard) else read_parquet
        try:
            yield from read(os.path.abspath(shard), config)
        except OSError as error:
            reason = f"cannot be read ({error.strerror or error})"
            raise UserError(f"{shard} {reason}: check the path and its permissions.") from None


def read_saved_dataset(folder: str, config: ReadingConfig) -> Iterator[Row]:
    for shard in listed_shards(folder):
        yield from read_shards(shard, config)


def shard_sets(root: str) -> list[str]:
    """A pattern for each set of shards under a folder. Splits and subfolders are kept apart."""
    patterns = []
    for folder, _, names in walk_folders(root, lambda _: None):
        sets = collections.defaultdict(list)
        for name in filter(names_shards, names):
            sets[_NUMBERING.sub("*", glob.escape(name), 1)].append(name)
        suffixes = {os.path.splitext(pattern)[1] for pattern in sets}
        if len(sets) > 1 and len(suffixes) == 1 and not any(map(names_a_split, sets)):
            patterns.append(os.path.join(glob.escape(folder), f"*{suffixes.pop()}"))
        else:
            for pattern, shards in sets.items():
                # all-*.tar would take all-test-0.tar too.
                is_wide = len(fnmatch.filter(names, pattern)) > len(shards)
                exact = _NUMBERING.sub("[0-9]*", glob.escape(shards[0]), 1) if is_wide else pattern
                patterns.append(os.path.join(glob.escape(folder), exact))
    return patterns


def _expand(pattern: str) -> Iterator[str]:
    if os.path.lexists(pattern):
        yield pattern
    elif found := _RANGE.search(pattern):
        for number in range(int(found[1]), int(found[2]) + 1):
            digits = str(number).zfill(len(found[1]))
            yield from _expand(pattern[: found.start()] + digits + pattern[found.end() :])
    elif shards := glob.glob(pattern):
        yield from sorted(shards, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), path))
    else:
        raise UserError(f"{pattern} does not exist: give the path of a shard, or a pattern with *.")
