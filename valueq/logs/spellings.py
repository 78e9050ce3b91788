"""Numbers, flags and dates as people write them. A function takes SQL for text, and gives SQL."""

from typing import Any, Literal

from valueq.errors import UsageError

Decimal = Literal["point", "comma"]

MISSING = ("na", "n/a", "#n/a", "nan", "null", "?", "-")
PRICED = r"\s*[-+(]?\s*[$€£¥]?\s*-?[\d., ]+\s*[%$€£¥)]?\s*"
_NUMBER = r"\s*[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?\s*"
_SPACES = " \u00a0\u202f''\u2019"
_SPACED = rf"\s*[-+]?\d{{1,3}}([{_SPACES}]\d{{3}})+([.,]\d*)?\s*"
# Thousands set apart by the first mark, with any fraction after the second.
_GROUPED = r"\s*[-+]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([{1}]\d*)?\s*"

_DAYS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%y", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y"),
    *("%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%b %Y", "%B %Y", "%Y-%m"),
)
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def plain(text: str) -> str:
    """Takes out spaces or apostrophes between thousands, and makes a typeset minus a hyphen."""
    text = f"replace({text}, '\u2212', '-')"
    is_spaced = f"regexp_full_match({text}, '{_SPACED}')"
    return f"CASE WHEN {is_spaced} THEN translate({text}, '{_SPACES}', '') ELSE {text} END"


def number(text: str, decimal: Decimal) -> str:
    """Reads true and false as 1 and 0. It gives NULL for anything else that is no number."""
    readings = f"coalesce({_number(text, decimal)}, {_number(plain(text), decimal)})"
    # Outside a CASE, DuckDB computes the readings' shared parts for every cell, needed or not.
    return f"CASE WHEN {text} IS NOT NULL THEN {readings} END"


def _number(text: str, decimal: Decimal) -> str:
    truth = f"CASE lower(trim({text})) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
    mark, other = (".", ",") if decimal == "point" else (",", ".")
    is_grouped = f"regexp_full_match({text}, '{_GROUPED.format(other, mark)}')"
    ungrouped = f"CASE WHEN contains({text}, '{other}') AND {is_grouped} THEN "
    ungrouped += f"replace({text}, '{other}', '') ELSE {text} END"
    if decimal == "point":
        return f"coalesce(TRY_CAST({text} AS DOUBLE), TRY_CAST({ungrouped} AS DOUBLE), {truth})"
    return f"coalesce(TRY_CAST(replace({ungrouped}, ',', '.') AS DOUBLE), {truth})"


def flag(text: str) -> str:
    """Reads an empty cell as 0."""
    cell = f"lower(trim(replace(coalesce({text}, ''), ',', '.')))"
    words = f"CASE WHEN {cell} = '' THEN 0 ELSE TRY_CAST({cell} AS BOOLEAN)::INT END"
    return f"coalesce(TRY_CAST({text} AS FLOAT), TRY_CAST({cell} AS FLOAT), {words})::FLOAT"


def dates(text: str) -> list[str]:
    """Returns two readings, in seconds: with 03/04 as a day and a month, and the other way."""
    # A two-digit year would be read as the first century's, and a day as the year.
    iso = f"CASE WHEN regexp_matches({text}, '^ *\\d{{4}}') THEN {text} END"
    iso = f"TRY_CAST({iso} AS TIMESTAMPTZ)"
    readings = []
    for days in (_DAY_FIRST, _MONTH_FIRST):
        formats = ", ".join(f"'{day}{time}'" for day in (*days, *_DAYS) for time in _TIMES)
        others = f"epoch(try_strptime(trim({text}), [{formats}]))"
        readings.append(f"coalesce(epoch({iso}), {others}, epoch(TRY_CAST({text} AS TIME)))")
    return readings


def looks_numeric(text: str) -> str:
    is_truth = f"lower(trim({text})) IN ('true', 'false')"
    return (
        f"(regexp_full_match({text}, '{_NUMBER}') AND NOT {looks_like_a_date(text)}) OR {is_truth}"
    )


def looks_like_a_date(text: str) -> str:
    month = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    pattern = (
        rf"\s*((\d{{4}}|\d\d?)[-/.]\d\d?[-/.]\d{{1,4}}|\d{{4}}-\d\d|\d\d?:\d\d.*"
        rf"|(\d\d?[- ])?{month}[- ](\d\d?,? )?\d{{2,4}})([ T].*)?"
    )
    return f"regexp_full_match({text}, '{pattern}')"


def decimal_mark(
    database: Any, columns: dict[str, str], title: str, usual: Decimal | None
) -> Decimal:
    """Returns the mark that the sampled numbers show to be decimal. 1,500 alone could be either."""

    def example(mark: str, is_sure: bool) -> str | None:
        other = ",."[mark == ","]
        for name, column in columns.items():
            last_mark = f"regexp_full_match({column}, '.*[{mark}]\\d+([eE][-+]?\\d+)?\\s*')"
            grouped = f"regexp_full_match({column}, '{_GROUPED.format(mark, other)}')"
            query = f"SELECT min({column}) FROM sample WHERE {last_mark} AND {grouped} <> {is_sure}"
            if cell := database.execute(query).fetchone()[0]:
                return f"{name} holds {cell!r}"
        return None

    point, comma = example(".", True), example(",", True)
    if point and comma:
        cause = f"{title} mixes decimal marks: {point}, but {comma}"
    elif not (point or comma) and usual:
        return usual
    elif not (point or comma) and (doubt := example(",", False)):
        cause = f"In {title}, {doubt}, where the comma may set apart a fraction or thousands"
    else:
        return "comma" if comma else "point"
    raise UsageError(f"{cause}. Set data.decimal=point or data.decimal=comma.")
