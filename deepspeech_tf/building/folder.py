"""The folder of a build. What an earlier build made there is moved aside, and never removed."""

import contextlib
import dataclasses
import itertools
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from deepspeech_tf.artifacts import run_folder
from deepspeech_tf.building.settings import BuildConfig
from deepspeech_tf.data.layouts.paths import BUILD_MARK, BUILD_NAMES
from deepspeech_tf.errors import UserError
from deepspeech_tf.settings import settings_of
from deepspeech_tf.storage.atomic import explain_write_errors, partial_path, publish, write_text
from deepspeech_tf.storage.cache import Cache

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class BuildFolder:
    root: Path

    @property
    def export(self) -> Path:
        return self.root / "export"

    @property
    def sets(self) -> Path:
        return self.root / "sets"

    @property
    def run(self) -> Path:
        return self.root / "run"

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def cache(self) -> Cache:
        return Cache(self.work / "cache")

    def own_paths(self) -> list[Path]:
        """Those that exist, of the names that a build writes."""
        return [self.root / name for name in BUILD_NAMES if os.path.lexists(self.root / name)]

    def mark(self) -> None:
        write_text(self.root / BUILD_MARK, json.dumps({"format_version": FORMAT_VERSION}) + "\n")

    @contextlib.contextmanager
    def claimed(self, config: BuildConfig) -> Iterator[None]:
        """Hold the folder for one build, unless that could replace something of the user's."""
        self._require_apart(config)
        if (self.root / BUILD_MARK).is_file():
            self._require_known_version()
        elif taken := self.own_paths():
            raise UserError(
                f"{taken[0]} was not made by build, which would write there: choose another "
                "--output_dir."
            )
        else:
            self.mark()
        with run_folder.locked(self.root, "output_dir"):
            yield

    def set_aside(self, run: Path) -> None:
        earlier = self.root / "earlier"
        names = (earlier / f"{run.name}-{number}" for number in itertools.count(1))
        with explain_write_errors(earlier):
            earlier.mkdir(exist_ok=True)
            publish(run, kept := next(name for name in names if not name.exists()))
        log.info("The earlier run is kept as %s.", kept)

    def share_frozen_weights(self, run: Path) -> None:
        """Their file is named by its content, so the earlier runs need no copies of their own."""
        for file in run.glob("frozen-*.npz"):
            for twin in self.root.glob(f"earlier/*/{file.name}"):
                with contextlib.suppress(OSError), partial_path(twin.parent) as link:
                    os.link(file, link)
                    publish(link, twin)

    def _require_apart(self, config: BuildConfig) -> None:
        root = self.root.resolve()
        for each in settings_of(BuildConfig):
            value: Any = getattr(config, each.name)
            if not each.rule.is_path or each.name == "output_dir":
                continue
            for path in filter(None, value if each.is_list else [value]):
                real = Path(path).resolve()
                rewritten = (root / name for name in ("sets", "run", "work"))
                if any(map(real.is_relative_to, rewritten)):
                    raise UserError(
                        f"--{each.name}={path} is where this build writes: choose another "
                        "--output_dir."
                    )

    def _require_known_version(self) -> None:
        path = self.root / BUILD_MARK
        try:
            is_newer = json.loads(path.read_bytes())["format_version"] > FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} cannot be read: restore it from a copy.") from error
        if is_newer:
            raise UserError(f"A later release made {self.root}: upgrade deepspeech-tf.")
