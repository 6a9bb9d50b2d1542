"""A workbook's first sheet as CSV, so that every reader of tables takes it."""

import csv
import functools
import io
import logging
import zipfile
from pathlib import Path
from typing import IO

from deepspeech_tf.errors import printable

log = logging.getLogger(__name__)

_MAX_UNPACKED_BYTES = 1 << 29
_MAX_CELLS = 20_000_000


def is_spreadsheet(path: str | Path) -> bool:
    return str(path).lower().endswith((".xlsx", ".xlsm", ".ods"))


def sheet_as_csv(path: str | Path, file: IO[bytes]) -> str:
    """Line n is row n. Raises ValueError with the reason."""
    import python_calamine as calamine

    try:
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > _MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {_MAX_UNPACKED_BYTES >> 20} MB")
        file.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(file)
        shown = (s for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible)
        sheets = (book.get_sheet_by_name(each.name, load_merged_cells=False) for each in shown)
        filled = [sheet for sheet in sheets if sheet.height]
    except (zipfile.BadZipFile, NotImplementedError, calamine.CalamineError) as error:
        raise ValueError(error) from None
    if not filled:
        return ""
    first, *others = filled
    if (first.total_height + 1) * (first.total_width + 1) > _MAX_CELLS:
        raise ValueError(f"its sheet spans over {_MAX_CELLS:,} cells")
    if others:
        _warn_of_sheets(str(path), first.name, ", ".join(sheet.name for sheet in others)[:200])
    rows = first.to_python(skip_empty_area=False)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(_text, r) for r in rows)
    return text.getvalue()


def _text(cell: object) -> str:
    """Every number is stored as a float."""
    is_whole = isinstance(cell, float) and cell.is_integer()
    return f"{cell:.0f}" if is_whole else " ".join(str(cell).splitlines())


@functools.cache
def _warn_of_sheets(path: str, first: str, others: str) -> None:
    message = f"Of {path}, only the sheet {first} is read. To read {others}, save each as a file."
    log.warning("%s", printable(message))
