"""Writing JSON and CSV files."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from deepspeech_tf.storage.atomic import atomic_file, write_text


def write_json(path: str | Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2, allow_nan=False) + "\n")


def write_json_lines(path: str | Path, values: Iterable[Any]) -> None:
    with atomic_file(path) as file:
        file.writelines(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


# A spreadsheet that splits at semicolons or tabs starts cells inside ours, quoted or not.
_BEFORE_FORMULA = re.compile(r'^(?=[\t\r]|\s*[=+@-])|(?<=[;\t\r\n])(?=[ "]*[=+@-])')


def write_csv(path: str | Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with atomic_file(path) as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(header)
        for row in rows:
            writer.writerow(_BEFORE_FORMULA.sub("'", c) if isinstance(c, str) else c for c in row)


def without_formula_guards(cell: str) -> str:
    """A cell of `write_csv` as it was given."""
    return re.sub(r"""(?:^|(?<=[;\t\r\n]))'(?=[\s"]*[=+@-])""", "", cell)
