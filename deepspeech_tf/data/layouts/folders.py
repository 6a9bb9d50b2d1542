"""A corpus that is named by a folder: finding the one corpus in it, and never merging splits."""

import itertools
import logging
import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import NoReturn

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts import kaldi, librispeech, sidecars
from deepspeech_tf.data.layouts.manifests import is_manifest, read_manifest
from deepspeech_tf.data.layouts.paths import names_a_split, walk_folders
from deepspeech_tf.data.layouts.row_parsing import Row
from deepspeech_tf.errors import UserError

log = logging.getLogger(__name__)

_SPLITS_LISTED = 30


def read_folder(root: str, config: ReadingConfig) -> Iterator[Row]:
    """One manifest or Kaldi folder, or else a tree of transcripts that lie beside their audio."""
    listed: list[str] = []
    trees: dict[str, list[Iterator[Row]]] = {}
    transcribed: set[str] = set()
    for folder, subfolders, names in walk_folders(root, _refuse_unlisted):
        pairs = sidecars.pair_files(names)
        if manifests := _manifests_in(folder, names, pairs, config):
            listed += manifests
            subfolders.clear()
            continue
        readers = trees.setdefault(_split_of(folder, root), [])
        chapters = [os.path.join(folder, n) for n in names if n.endswith(librispeech.SUFFIX)]
        readers += [librispeech.read_chapter(chapter, config) for chapter in chapters]
        if not chapters:
            readers.append(sidecars.read_pairs(folder, pairs, config))
        if chapters or any(map(all, pairs)):
            transcribed.add(_split_of(folder, root))
    splits = sorted([*listed, *transcribed])
    if len(splits) != 1:
        _refuse(root, splits)
    if splits[0] != root:
        log.info("Reading %s.", splits[0])
    if listed:
        path = listed[0]
        yield from (kaldi.read_kaldi if os.path.isdir(path) else read_manifest)(path, config)
    else:
        yield from itertools.chain.from_iterable(trees[splits[0]])


def _manifests_in(
    folder: str, names: list[str], pairs: list[sidecars.Pair], config: ReadingConfig
) -> list[str]:
    if "wav.scp" in names:
        return [folder]
    # A recogniser's output beside each recording is not a manifest.
    recordings = {os.path.splitext(pair.audio)[0] for pair in pairs if all(pair)}
    paths = [os.path.join(folder, n) for n in names if os.path.splitext(n)[0] not in recordings]
    manifests = [path for path in paths if is_manifest(path, config)]
    if len(manifests) == 1 and recordings:
        log.warning("%s is read in place of the .txt transcripts beside it.", manifests[0])
    return manifests


def _refuse_unlisted(error: OSError) -> NoReturn:
    raise UserError(f"{error.filename} cannot be listed ({error.strerror}): check its permissions.")


def _split_of(folder: str, root: str) -> str:
    """The outermost folder between `root` and `folder` that is named like a split, or `root`."""
    parts = PurePath(folder).relative_to(root).parts
    depth = next((depth for depth, part in enumerate(parts, 1) if names_a_split(part)), 0)
    return os.path.join(root, *parts[:depth])


def _refuse(root: str, splits: list[str]) -> NoReturn:
    if not splits:
        raise UserError(
            f"{root} holds no corpus: give a manifest, a Kaldi or LibriSpeech folder, or a folder "
            "in which each recording has a .txt of the same name."
        )
    lines = [
        f"{split} (its own files; move them into a folder)" if split == root else split
        for split in splits[:_SPLITS_LISTED]
    ]
    if len(splits) > _SPLITS_LISTED:
        lines.append(f"and {len(splits) - _SPLITS_LISTED:,} more")
    raise UserError(
        f"{root} holds several splits or corpora, which are never merged unasked. Name the ones "
        "that you want, with commas between them:\n  " + "\n  ".join(lines)
    )
