"""From the name that a corpus gives a file to where that file is."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".sph", ".ogg", ".opus", ".m4a", ".webm", ".mp4", ".aac", ".aif"),
    *(".aiff", ".amr", ".au", ".avi", ".caf", ".mka", ".mkv", ".mov", ".oga", ".wma", ".3gp"),
)
URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_LONGEST_PATH = 4096
_SYSTEM_FOLDERS = (".", "__MACOSX", "lost+found")
_SPLIT_NAME = re.compile(
    r"(?<![a-z])(train(?:ing)?|dev|val(?:id|idation)?|test(?:ing)?|eval(?:uation)?)(?:set)?(?![a-z])"
)


def names_a_split(folder_name: str) -> bool:
    """Whether a name is like train, dev-clean or test_2024."""
    return _SPLIT_NAME.search(folder_name.lower()) is not None


def walk_folders(
    root: str, on_error: Callable[[OSError], object]
) -> Iterator[tuple[str, list[str], list[str]]]:
    """As os.walk, in sorted order, without hidden files, and into each linked folder once."""
    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(_SYSTEM_FOLDERS))
        yield folder, subfolders, sorted(name for name in names if not name.startswith("."))


class FileFinder:
    """Finds the files of one corpus, whose relative paths start at one of `folders`.

    The first file found settles which, so that a missing file is never taken from elsewhere.
    """

    def __init__(self, folders: Sequence[str], suffixes: Sequence[str] = ()) -> None:
        self._folders = [os.path.abspath(folder) for folder in folders]
        self._suffixes = ("", *suffixes)
        self._windows_roots: list[str] = []

    def find(self, name: str) -> str:
        """The absolute path of `name`; where it was expected, if it is missing."""
        if len(name) > _LONGEST_PATH or "\0" in name:
            return os.path.join(self._folders[0], name[:_LONGEST_PATH])
        if _WINDOWS_ROOT.match(name):
            return self._find_copied_from_windows(name.replace("\\", "/")) or name
        name = os.path.expanduser(name) if name.startswith("~/") else name
        return self._search(name) or _joined(self._folders[0], name.replace("\\", "/"))

    def _search(self, name: str) -> str | None:
        for folder in self._folders:
            for spelling in _spellings(name):
                path = _joined(folder, spelling)
                for suffix in self._suffixes:
                    if os.path.isfile(path + suffix):
                        if not os.path.isabs(spelling):
                            self._folders = [folder]
                        return path + suffix
        return None

    def _find_copied_from_windows(self, name: str) -> str | None:
        """Drop the drive and as few folders as it takes; the same ones for every row."""
        for root in self._windows_roots:
            if name.startswith(root):
                return self._search(name.removeprefix(root))
        for slash in re.finditer("/+", name):
            if path := self._search(name[slash.end() :]):
                self._windows_roots.append(name[: slash.end()])
                return path
        return None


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
