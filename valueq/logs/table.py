"""A CSV file, a Parquet file or columns in memory, read by DuckDB as numbers, dates and labels."""

import glob
import re
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from valueq.compiled import Array
from valueq.errors import UsageError, missing_extra, suggestion
from valueq.logs import spellings
from valueq.logs.spellings import Decimal
from valueq.spaces.schema import TRUTHS, folded

MOST_CELLS, MOST_COLUMNS = 100_000_000, 2000
# What a column holds is judged from this many rows. All the others are then held to that.
SAMPLED_ROWS = 5000
# The header must lie within this many rows from the top.
TITLE_ROWS = 20
PARQUET = (".parquet", ".pq")
_NUMERIC_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*|BOOLEAN")
_DIALECT = (
    "header=false, null_padding=true, parallel=false, comment='', quote='\"', escape='\"', "
    "strict_mode=false, all_varchar=true, buffer_size=4194304"
)

Kind = Literal["number", "date", "text"]


class Labels(NamedTuple):
    """A column of text: each row's index into `labels`, which are in order."""

    indexes: Array
    labels: list[str]


def connect() -> Any:
    """Returns a DuckDB in memory that downloads nothing."""
    try:
        import duckdb
    except ImportError:
        raise missing_extra("A table", "data") from None
    settings: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config=settings | {"threads": 1, "temp_directory": ""})
    database.execute("SET TimeZone='UTC'; SET enable_progress_bar=false")
    return database


@dataclass
class Table:
    """`source` is a file, a DataFrame, or a dict of arrays. Rows with no cell are passed over.

    In SQL the columns are c0, c1 and so on, so that no text of the user's becomes part of a query.
    """

    source: Any
    title: str
    decimal: Decimal | None = None
    usual_decimal: Decimal | None = None

    def __post_init__(self) -> None:
        self.database = connect()
        self.is_csv = isinstance(self.source, Path) and self.source.suffix.lower() not in PARQUET
        self._parameters: list[Any] = []
        self._from, self._above, self._spare = "given", 0, 0
        if isinstance(self.source, Path):
            self._parameters = [glob.escape(str(self.source.absolute()))]
            self._from = "read_parquet(?, hive_partitioning=false)"
        else:
            with self._explaining():
                self.database.register("given", self.source)
        if self.is_csv:
            names = self._open_csv()
            types = ["VARCHAR"] * len(names)
        else:
            described = self._run(f"FROM {self._from} LIMIT 0").description
            names, types = ([str(each[part]) for each in described] for part in (0, 1))
        if len(names) > MOST_COLUMNS:
            raise self._too_large(f"{len(names):,} columns")
        self.names = _distinct(names, self.title)
        self._sql = {name: f"c{place}" for place, name in enumerate(self.names)}
        self._typed = {
            name
            for name, kind in zip(self.names, types, strict=True)
            if _NUMERIC_TYPES.fullmatch(kind)
        }
        texts = [f"{spellings.plain(self.text(name))} AS {self._sql[name]}" for name in self.names]
        sample = f"{self.query(texts)} LIMIT {SAMPLED_ROWS}"
        self._run(f"CREATE TABLE sample AS {sample}")
        self._require_rows()

    def find(self, name: str, key: str | None = None) -> str | None:
        """Returns a column's name as the table spells it. One that `key` asks for must exist."""
        if (found := self._by_folded_name.get(folded(name))) or not key:
            return found
        hint = suggestion(name, self.names) or f" It has {', '.join(self.names[:30])}."
        raise UsageError(f"{self.title} has no column {name}, which {key} names.{hint}")

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """What most of each column's cells are."""
        kinds: dict[str, Kind] = {}
        for name, column in self._sql.items():
            tests = spellings.looks_numeric(column), spellings.looks_like_a_date(column)
            shares = ", ".join(f"avg(({test})::INT)" for test in tests)
            filled = f"lower(trim({column})) NOT IN {('', *spellings.MISSING)}"
            query = f"SELECT {shares}, count(DISTINCT {column}) FROM sample WHERE {filled}"
            numbers, dates, distinct = self.database.execute(query).fetchone()
            is_number = name in self._typed or (numbers or 0) >= 0.5
            kinds[name] = "number" if is_number else "date" if (dates or 0) >= 0.5 else "text"
            if kinds[name] == "text" and distinct > 20 and self._mostly(column, spellings.PRICED):
                kinds[name] = "number"  # So that "$3.50" is refused, and does not become a class.
        return kinds

    def sampled_classes(self, name: str) -> tuple[int, int]:
        """Returns the number of distinct cells in the sample, and its number of rows."""
        query = f"SELECT count(DISTINCT {self._sql[name]}), count(*) FROM sample"
        return self.database.execute(query).fetchone()

    def text(self, name: str) -> str:
        return f"{self._sql[name]}::VARCHAR"

    def number(self, name: str) -> str:
        """Returns SQL for a column's numbers, which is NULL where a cell holds none."""
        column = self._sql[name]
        if name in self._typed:
            return f"{column}::DOUBLE"
        return spellings.number(self.text(name), self.decimal_mark)

    def as_numbers(self, texts: list[str]) -> Array:
        """Returns the number that each text spells, or NaN. Here true and false are text."""
        query = (
            f"SELECT {spellings.number('cell', self.decimal_mark)} AS number FROM unnest(?) t(cell)"
        )
        numbers = self.database.execute(query, [texts]).fetchnumpy()["number"]
        return np.where(
            [folded(each) in TRUTHS for each in texts], np.nan, np.ma.filled(numbers, np.nan)
        )

    def key(self, name: str) -> str:
        """Returns SQL for a number that stands for a cell's text."""
        return f"md5_number_lower(coalesce(trim({self.text(name)}), ''))"

    def read(self, expressions: list[str]) -> list[Array]:
        """Returns an array for each SQL expression, with NaN for NULL, in one pass."""
        limit = MOST_CELLS // len(self.names)
        named = [f"{each} AS read{place}" for place, each in enumerate(expressions)]
        with self._explaining():
            arrays = self._run(f"{self.query(named)} LIMIT {limit + 1}").fetchnumpy()
        if len(arrays["read0"]) > limit:
            raise self._too_large(f"over {limit:,} rows of {len(self.names)} columns")
        return [np.ma.filled(each, np.nan) for each in arrays.values()]

    def labelled(self, keys: dict[str, Array]) -> dict[str, Labels]:
        """Turns columns that were read by `key` into labels. Letter case makes no difference."""
        if not keys:
            return {}
        lists = [f"list(DISTINCT coalesce(trim({self.text(name)}), ''))" for name in keys]
        columns, found = {}, self._run(f"SELECT {', '.join(lists)} FROM ({self.query()})")
        for (name, by_row), cells in zip(keys.items(), found.fetchone(), strict=True):
            cells = sorted(cells, key=lambda cell: (folded(cell), cell))
            query = "SELECT md5_number_lower(unnest(?::VARCHAR[])) AS key"
            known = self.database.execute(query, [cells]).fetchnumpy()["key"]
            _, firsts, indexes = np.unique([*map(folded, cells)], True, True)
            order = known.argsort()
            labels = [cells[first] for first in firsts]
            columns[name] = Labels(indexes[order][known[order].searchsorted(by_row)], labels)
        return columns

    def fault(self, name: str, row: int, cause: str) -> UsageError:
        """Returns the error for a cell. In `cause`, {} stands for what the cell holds."""
        cell, place = self._cell(name, row)
        shown = repr(cell[:60]) if cell else "empty"
        return UsageError(f"{self.title}, row {place}, column {name}: {cause.replace('{}', shown)}")

    def place(self, row: int) -> int:
        """Returns the number of a row. In a CSV file, the header and any title count too."""
        return self._cell(self.names[0], row)[1]

    def query(self, expressions: list[str] | None = None) -> str:
        """Returns SQL for the rows that hold something. `place` numbers them from 1."""
        columns = list(self._sql.values())
        spare = [f"spare{each}" for each in range(self._spare)]
        source = f"{self._from} AS t({', '.join(columns + spare)})"
        rows = f"(SELECT *, row_number() OVER () AS place FROM {source})"
        if self.is_csv:
            filled, overfull = (
                " OR ".join(f"trim({each}) <> ''" for each in some) for some in (columns, spare)
            )
            fault = "error('Row ' || place || ' has more cells than the header.')"
            rows += f" WHERE CASE WHEN place <= {self._above} THEN false"
            rows += f" WHEN {overfull} THEN {fault} ELSE {filled} END"
        return f"SELECT {', '.join(expressions or columns)} FROM {rows}"

    def cells(self) -> dict[str, Array]:
        """Returns every column as it stands."""
        with self._explaining():
            columns = self._run(self.query()).fetchnumpy()
        return dict(zip(self.names, columns.values(), strict=True))

    def _cell(self, name: str, row: int) -> tuple[str | None, int]:
        query = self.query([self.text(name), "place"])
        return self._run(f"{query} LIMIT 1 OFFSET {int(row)}").fetchone()

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {folded(name): name for name in self.names}

    @cached_property
    def decimal_mark(self) -> Decimal:
        numbers = [name for name, kind in self.kinds.items() if kind == "number"]
        columns = {name: self._sql[name] for name in numbers if name not in self._typed}
        return self.decimal or spellings.decimal_mark(
            self.database, columns, self.title, self.usual_decimal
        )

    def _mostly(self, column: str, pattern: str) -> bool:
        query = f"SELECT avg(regexp_full_match({column}, ?)::INT) FROM sample WHERE {column} <> ''"
        return self.database.execute(query, [pattern]).fetchone()[0] >= 0.5

    def _open_csv(self) -> list[str]:
        """Returns the header: the first row that is about as full as most, unlike a title.

        Cells past its end go to spare columns, since DuckDB would drop them in silence.
        """
        if not self.source.stat().st_size:
            raise UsageError(f"{self.title} is empty.")
        sniffed = self._run(f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, {_DIALECT})")
        delimiter, width = sniffed.fetchone()
        self._parameters += [delimiter, {f"c{place}": "VARCHAR" for place in range(width + 1)}]
        given = "delim=?, columns=?, auto_detect=false, hive_partitioning=false"
        self._from = f"read_csv(?, {given}, {_DIALECT})"
        top = self._run(f"FROM {self._from} LIMIT {TITLE_ROWS}").fetchall()
        rows = [[(cell or "").strip() for cell in row] for row in top]
        filled = [sum(map(bool, row)) for row in rows]
        if not any(filled):
            raise UsageError(f"{self.title} is empty.")
        usual = statistics.median_high(filter(None, filled))
        self._above = 1 + next(at for at, count in enumerate(filled) if 3 * count > 2 * usual)
        header = rows[self._above - 1]
        while not header[-1]:
            header.pop()
        self._spare = width + 1 - len(header)
        return header

    def _require_rows(self) -> None:
        """Refuses a table that is empty or, to judge by its size, far too large."""
        width = " + ".join(f"coalesce(strlen({each}), 0) + 1" for each in self._sql.values())
        rows, size = self.database.execute(f"SELECT count(*), avg({width}) FROM sample").fetchone()
        if not rows:
            raise UsageError(f"{self.title} has no rows.")
        if self.is_csv:
            rows = int(self.source.stat().st_size / size / 1.25)  # Later rows may be longer.
        else:
            (rows,) = self._run(f"SELECT count(*) FROM {self._from}").fetchone()
        if rows * len(self.names) > MOST_CELLS:
            raise self._too_large(f"some {rows:,} rows of {len(self.names)} columns")

    def _too_large(self, size: str) -> UsageError:
        return UsageError(
            f"{self.title} has {size}. The limits are {MOST_COLUMNS:,} columns and "
            f"{MOST_CELLS:,} cells, so keep fewer columns or a sample of the episodes."
        )

    def _run(self, query: str) -> Any:
        with self._explaining():
            return self.database.execute(query, self._parameters)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        import duckdb

        try:
            yield
        except duckdb.Error as error:
            lines = [line for line in str(error).splitlines() if line and "Original" not in line]
            raise UsageError(
                f"Cannot read {self.title}, which must be Parquet, or CSV in UTF-8. "
                + " ".join(lines[:2])[:300]
            ) from None


def _distinct(names: list[str], title: str) -> list[str]:
    """Names the nameless columns, and refuses a name that stands twice."""
    names = [name or f"unnamed {place}" for place, name in enumerate(names, 1)]
    keys = [*map(folded, names)]
    for place, name in enumerate(names):
        if keys.index(keys[place]) < place:
            raise UsageError(f"{title} has two columns named {name}. Rename or remove one.")
    return names
