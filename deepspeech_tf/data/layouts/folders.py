"""A corpus that is named by a folder: finding the one corpus in it, and never merging splits."""

import logging
import os
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import NoReturn

from deepspeech_tf.data.layouts import kaldi, sidecars
from deepspeech_tf.data.layouts.manifests import (
    is_manifest,
    may_be_manifest,
    read_manifest,
    refuse_unread_format,
)
from deepspeech_tf.data.layouts.paths import names_a_split, walk_folders
from deepspeech_tf.data.layouts.row_parsing import Row
from deepspeech_tf.data.layouts.shards import read_saved_dataset, shard_sets
from deepspeech_tf.data.layouts.shards.arrow import is_saved_dataset
from deepspeech_tf.data.layouts.trees import Folder, asked_suffixes, read_tree
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.errors import UserError

log = logging.getLogger(__name__)

_SPLITS_LISTED = 30


class SeveralCorpora(UserError):
    def __init__(self, message: str, paths: list[str]) -> None:
        super().__init__(message)
        self.paths = paths


def read_folder(root: str, config: ReadingConfig) -> Iterator[Row]:
    """One manifest or Kaldi folder, or else a tree of transcripts that lie beside their audio."""
    asked = asked_suffixes(config)
    walk = walk_folders(root, _refuse_unlisted) if asked else ()
    has_asked = any(name.lower().endswith(asked) for *_, names in walk for name in names)
    if config.transcript_suffix and not has_asked:
        # Not an error, because the flag may be meant for another of the corpora.
        log.warning("%s has no file that ends in %s (--transcript_suffix).", root, asked[0])
    only_suffix = asked[0] if config.transcript_suffix and has_asked else ""
    listed: list[str] = []
    trees: dict[str, list[Folder]] = {}
    for path, subfolders, names in walk_folders(root, _refuse_unlisted):
        folder = Folder.listing(path, names, only_suffix)
        if not has_asked and (manifests := _manifests_in(path, names, folder.pairs, config)):
            listed += manifests
            subfolders.clear()
        else:
            trees.setdefault(_split_of(path, root), []).append(folder)

    def holding(test: Callable[[Folder], object]) -> list[str]:
        return [split for split, folders in trees.items() if any(map(test, folders))]

    # The most certain kinds come first, so that other tools' output is not taken for a corpus.
    splits = listed + holding(lambda f: f.has_txt or (has_asked and f.has_transcripts))
    splits = splits or holding(lambda folder: folder.has_transcripts)
    splits = splits or _less_certain_lists(root, config)
    splits = splits or shard_sets(root)
    splits = splits or holding(lambda folder: folder.pairs and not config.needs_text)
    if len(splits) != 1:
        _refuse(root, sorted(splits))
    [path] = splits
    if path != root:
        log.info("Reading %s.", path)
    if path in trees and not listed:
        return read_tree(path, trees[path], config)
    if is_saved_dataset(path):
        return read_saved_dataset(path, config)
    return (kaldi.read_kaldi if os.path.isdir(path) else read_manifest)(path, config)


def _less_certain_lists(root: str, config: ReadingConfig) -> list[str]:
    walk = walk_folders(root, _refuse_unlisted)
    files = [os.path.join(folder, name) for folder, _, names in walk for name in names]
    lists = [file for file in files if may_be_manifest(file, config)]
    # Shar's cuts would pass for several corpora. Recordings need no transcript of any format.
    for file in files if config.needs_text else ():
        if not lists or file.endswith(".tar"):
            refuse_unread_format(file)
    return lists


def _manifests_in(
    folder: str, names: list[str], pairs: list[sidecars.Pair], config: ReadingConfig
) -> list[str]:
    if "wav.scp" in names or ("state.json" in names and is_saved_dataset(folder)):
        return [folder]
    # A recogniser's output beside each recording is not a manifest.
    recordings = {os.path.splitext(pair.audio)[0] for pair in pairs if all(pair)}
    paths = [os.path.join(folder, n) for n in names if os.path.splitext(n)[0] not in recordings]
    manifests = [path for path in paths if is_manifest(path, config)]
    if len(manifests) == 1 and recordings:
        log.warning("%s is read in place of the transcripts beside it.", manifests[0])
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
            "in which each recording has a transcript of the same name, such as a .txt or an .eaf."
        )
    lines = [
        f"{split} (its own files; move them into a folder)" if split == root else split
        for split in splits[:_SPLITS_LISTED]
    ]
    if len(splits) > _SPLITS_LISTED:
        lines.append(f"and {len(splits) - _SPLITS_LISTED:,} more")
    raise SeveralCorpora(
        f"{root} holds several splits or corpora, which are never merged unasked. Name the ones "
        "that you want, with commas between them:\n  " + "\n  ".join(lines),
        splits,
    )
