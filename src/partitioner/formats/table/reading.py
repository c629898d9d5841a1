"""The steps from a table's file to its model."""

import warnings
from pathlib import Path

from partitioner.formats import files
from partitioner.formats.table import building, cells, columns, headings, records
from partitioner.model import Model


def read_table(path: Path) -> Model:
    sheet = cells.read_sheet(files.read_text(path, cells.MOST_BYTES), headings.count_known)
    table = columns.read_columns(sheet)
    model = building.build_model(records.read_records(table, sheet.separator))
    for doubt in table.doubts:
        warnings.warn(f"{path}: {doubt}", stacklevel=3)  # the caller of load_model
    return model
