"""From the name that a corpus gives a file to where that file is."""

import functools
import logging
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

from deepspeech_tf.data.audio.sources import split_reference
from deepspeech_tf.errors import printable

log = logging.getLogger(__name__)

COMMON_SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".sph", ".ogg", ".opus", ".m4a", ".webm", ".mp4", ".aac", ".aif"),
    *(".aiff", ".amr", ".au", ".avi", ".caf", ".mka", ".mkv", ".mov", ".oga", ".wma", ".3gp"),
)
AUDIO_SUFFIXES = (
    *COMMON_SUFFIXES,
    *(".wave", ".bwf", ".rf64", ".w64", ".aifc", ".nist", ".snd", ".voc", ".wv", ".ape", ".shn"),
    *(".m4b", ".m4r", ".mp2", ".mpga", ".spx", ".weba", ".ac3", ".eac3", ".awb", ".3ga", ".adts"),
    *(".m4v", ".mts", ".m2ts", ".m2t", ".ts", ".mpg", ".mpeg", ".vob", ".ogv", ".wmv", ".asf"),
    *(".flv", ".f4v", ".3g2", ".3gpp", ".qt"),
)
URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\|/")
_LONGEST_PATH = 4096
_MOVES_LOGGED = 5
BUILD_MARK = ".deepspeech-tf-build"
"""The file by which a folder of `build` is known."""
BUILD_NAMES = ("export", "sets", "run", "work", "earlier", "report.html", "report.json")
_SYSTEM_FOLDERS = (".", "__MACOSX", "lost+found")
_SPLIT_NAME = re.compile(
    r"(?<![a-z])(train(?:ing)?|dev|val(?:id|idation)?|test(?:ing)?|eval(?:uation)?)(?:set)?(?![a-z])"
)
# Rows that share a recording name it a.wav, a-sub1.wav and so on, but only a.wav is stored.
_REPEAT = re.compile(r"-sub\d+(?=\.\w+$)")


def names_a_split(folder_name: str) -> bool:
    """Whether a name is like train, dev-clean or test_2024."""
    return _SPLIT_NAME.search(folder_name.lower()) is not None


def walk_folders(
    root: str, on_error: Callable[[OSError], object]
) -> Iterator[tuple[str, list[str], list[str]]]:
    """As os.walk, in sorted order, without hidden files, and into each linked folder once.

    It keeps out of what `build` wrote, which may lie inside the corpus.
    """
    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        built = BUILD_NAMES if BUILD_MARK in names else ()
        visible = (name for name in subfolders if not name.startswith(_SYSTEM_FOLDERS))
        subfolders[:] = sorted(name for name in visible if name not in built)
        yield (
            folder,
            subfolders,
            sorted(n for n in names if not n.startswith(".") and n not in built),
        )


def folders_around(folder: str) -> list[str]:
    """Where a recipe's relative paths may start: it runs in a folder that holds its lists."""
    above = [os.path.join(folder, *[os.pardir] * levels) for levels in range(1, 4)]
    return [folder, os.curdir, *above]


class FileFinder:
    """Finds the files of one corpus, whose relative paths start at one of `folders`.

    The first file found settles which, so that a missing file is never taken from elsewhere.
    """

    def __init__(self, folders: Sequence[str], suffixes: Sequence[str] = ()) -> None:
        self._folders = [os.path.abspath(folder) for folder in folders]
        self._suffixes = ("", *suffixes)
        self._moved = _MovedFiles(self._folders, self._file_in)

    def find(self, name: str) -> str:
        """The absolute path of `name`; where it was expected, if it is missing."""
        if len(name) > _LONGEST_PATH or "\0" in name:
            return os.path.join(self._folders[0], name[:_LONGEST_PATH])
        if reference := split_reference(name):
            shard = self.find(reference[0])
            if os.path.isfile(shard):
                return f"{shard}#{reference[1]}"
        if _ROOT.match(name) and not os.path.isabs(name):  # It is from another kind of system.
            return self._moved.find(name.replace("\\", "/")) or name
        name = os.path.expanduser(name) if name.startswith("~/") else name
        for folder in self._folders:
            if path := self._file_in(folder, name):
                self._folders = self._folders if os.path.isabs(name) else [folder]
                return path
        path = _joined(self._folders[0], name.replace("\\", "/"))
        is_foreign = os.path.isabs(name) and not os.path.isdir(os.path.dirname(path))
        return (is_foreign and self._moved.find(PurePath(path).as_posix())) or path

    def _file_in(self, folder: str, name: str) -> str | None:
        for spelling in _spellings(name):
            path = _joined(folder, spelling)
            for suffix in self._suffixes:
                if os.path.isfile(path + suffix):
                    return path + suffix
        return None


class _MovedFiles:
    """Finds another machine's paths under a corpus, by dropping as few folders as it takes."""

    def __init__(self, folders: list[str], file_in: Callable[[str, str], str | None]) -> None:
        self._folders, self._file_in = folders, file_in
        self._places = functools.lru_cache(maxsize=64)(self._possible_places)
        self._roots: dict[str, str] = {}
        self._root_of_file: dict[str, str] = {}

    def find(self, name: str) -> str | None:
        roots = (name[: slash.end()] for slash in re.finditer("/", name))
        known = next(([(root, self._roots[root])] for root in roots if root in self._roots), None)
        for root, place in known or self._places(name.rpartition("/")[0]):
            path = self._file_in(place, name.removeprefix(root).lstrip("/"))
            # Files of one name from two folders are not the same file.
            if path and self._root_of_file.setdefault(path, root) == root:
                if not known and len(self._roots) < _MOVES_LOGGED:
                    log.info("Paths under %s are read from %s.", printable(root), place)
                self._roots[root] = place
                return path
        return None

    def _possible_places(self, folder: str) -> list[tuple[str, str]]:
        """Each start of `folder` to drop, with the folder here that takes its place."""
        parts = folder.split("/")
        above = {place.name: str(place) for place in reversed(PurePath(self._folders[0]).parents)}
        for count in range(1, len(parts) + 1):
            # Lists are often kept in a folder of their own, beside the audio's.
            namesake = [above[parts[count - 1]]] if parts[count - 1] in above.keys() - {""} else []
            places = [
                ("/".join(parts[:count]) + "/", place)
                for place in [*self._folders, *(namesake if count < len(parts) else [])]
                if any(
                    os.path.isdir(f"{place}/{rest}") for rest in _spellings("/".join(parts[count:]))
                )
                and not _are_other_splits(parts[:count], PurePath(place).parts)
            ]
            if places:
                return places
        return []


def _are_other_splits(theirs: Sequence[str], ours: Sequence[str]) -> bool:
    """Whether two paths part ways at folders such as train and test."""
    pairs = zip(map(str.lower, reversed(theirs)), map(str.lower, reversed(ours)), strict=False)
    names = next((pair for pair in pairs if pair[0] != pair[1]), ())
    # A long folder name is not a split, even if it holds such a word.
    splits = [_SPLIT_NAME.search(name) for name in names if len(name) <= 20]
    # "training" and "train" are one split, but "dev-other" and "dev-clean" are two.
    kinds = {
        (split[1][:3].replace("val", "dev"), re.sub(r"[\W_]|set", "", split.string[split.end() :]))
        for split in splits
        if split
    }
    return len(kinds) > 1


def _spellings(name: str) -> Iterator[str]:
    yield name
    if "\\" in name:
        name = name.replace("\\", "/")
        yield name
    if not name.isascii():
        # macOS stores accents in file names decomposed, and editors compose them.
        yield unicodedata.normalize("NFC", name)
        yield unicodedata.normalize("NFD", name)


def _joined(folder: str, name: str) -> str:
    path = os.path.join(folder, name)
    if "/../" in path and path.isprintable():
        # The parent of a linked folder is not the folder that holds the link.
        before, _, after = path.rpartition("/../")
        path = os.path.join(os.path.realpath(f"{before}/.."), after)
    return os.path.normpath(path)


def in_nemo_shard(manifest: str, shard_id: str, name: str) -> str:
    """The reference to a row's audio, or `name` itself if there is no such shard."""
    shard = _find_shard(os.path.dirname(os.path.abspath(manifest)), shard_id)
    return f"{shard}#{_REPEAT.sub('', name)}" if shard and name else name


def _find_shard(folder: str, shard_id: str) -> str | None:
    # The manifests of single shards lie in a subfolder.
    for place in (folder, os.path.dirname(folder)):
        shard = os.path.join(place, f"audio_{shard_id}.tar")
        if shard_id.isdecimal() and os.path.isfile(shard):
            return shard
    return None
