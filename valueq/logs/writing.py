"""Writing a table as CSV or Parquet."""

from pathlib import Path
from typing import Any

from valueq.errors import UsageError
from valueq.logs.table import PARQUET, connect
from valueq.storage import replacing

# A spreadsheet would run a cell that begins so, unless it is a number.
_FORMULA, _NUMBER = r"^\s*[-=+@]|^[\t\r]", r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*"


def require_table_path(path: Path) -> None:
    if path.suffix.lower() not in (".csv", *PARQUET) or not path.parent.is_dir():
        raise UsageError(f"out must be a .csv or .parquet in a folder that exists, not {path}.")


def write_table(path: Path, columns: Any) -> None:
    """Writes a DataFrame or a dict of arrays. In CSV, a ' goes before text like a formula."""
    import duckdb

    database = connect()
    try:
        database.register("given", columns)
        rows = database.sql("FROM given")
        with replacing(path) as partial:
            if path.suffix.lower() in PARQUET:
                rows.write_parquet(str(partial.absolute()))
                return
            cells = [
                _as_text(f"#{place}") if str(kind).startswith(("VARCHAR", "ENUM")) else f"#{place}"
                for place, kind in enumerate(rows.types, 1)
            ]
            names = database.execute(f"SELECT {_as_text('c')} FROM unnest(?) t(c)", [rows.columns])
            headings = [name.replace('"', '""') for (name,) in names.fetchall()]
            named = (f'{cell} AS "{name}"' for cell, name in zip(cells, headings, strict=True))
            rows.select(", ".join(named)).write_csv(str(partial.absolute()))
    except (duckdb.Error, OSError) as error:
        raise UsageError(f"Cannot write {path}: {error}") from None


def _as_text(column: str) -> str:
    cell = f"{column}::VARCHAR"
    is_formula = (
        f"regexp_matches({cell}, '{_FORMULA}') AND NOT regexp_full_match({cell}, '{_NUMBER}')"
    )
    return f"CASE WHEN {is_formula} THEN '''' || {cell} ELSE {cell} END"
