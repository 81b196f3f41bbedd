"""CSV and TSV. A row is Drill's `columns` array or, under a header, a record of texts."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader, StringIO
from itertools import batched, chain, islice

from sidecar.files.lines import LONGEST_LINE, whole_lines
from sidecar.files.reading import Reading, Rows
from sidecar.records.projection import WHOLE, escaped
from sidecar.suggest import did_you_mean
from sidecar.values import Record, to_number

COLUMNS = "columns"
_SAMPLE_ROWS = 50
_BATCH_ROWS = 2000
_EXCEL_HINT = re.compile(r"sep=(.)\s*")
_LOCAL_NUMBER = re.compile(r"-?(?:[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?|\d+,\d+)")

type _Line = tuple[int, list[str]]
"""A row's first line, and its cells."""


def read_delimited(stream: BufferedReader, reading: Reading, separator: str) -> Iterator[Rows]:
    csv.field_size_limit(LONGEST_LINE)
    texts = chain.from_iterable(_decoded(stream, reading))
    head = list(islice(texts, _SAMPLE_ROWS))
    if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
        separator, head[0] = hint[1], "\n"
    else:
        separator = max((separator, *",;\t"), key=lambda candidate: _regularity(head, candidate))
    lines = _lines(chain(head, texts), separator, reading)
    sample = list(islice(lines, _SAMPLE_ROWS))
    place = _header_place(sample, reading) if sample else None
    if separator == ";":
        _note_decimal_commas(sample, reading)
    records: Iterable[Record]
    if place is None:
        records = ({COLUMNS: cells} for _, cells in chain(sample, lines))
    else:
        records = _named(sample[place], chain(sample[place + 1 :], lines), reading)
    for batch in batched(records, _BATCH_ROWS, strict=False):
        yield Rows(reading.projection.rows(batch))


def _decoded(stream: BufferedReader, reading: Reading) -> Iterator[StringIO]:
    for first_line, data in whole_lines(stream, reading.on_fault):
        try:
            yield StringIO(data.decode(), newline=None)
        except UnicodeDecodeError as error:
            line = first_line + data.count(b"\n", 0, error.start)
            raise reading.error(line, "this is not UTF-8; save the file as UTF-8") from None


def _regularity(head: list[str], separator: str) -> int:
    """How many rows this separator cuts into the same number of cells."""
    widths = Counter(map(len, csv.reader(head, delimiter=separator)))
    return max((count for width, count in widths.items() if width > 1), default=0)


def _lines(texts: Iterable[str], separator: str, reading: Reading) -> Iterator[_Line]:
    """Spaces around a cell are dropped, unless quotes hold them."""
    written: list[str] = []

    def noted(text: str) -> str:
        written.append(text)
        return text

    def trimmed(cell: str) -> str:
        return cell if cell.replace('"', '""') + '"' in "".join(written) else cell.rstrip(" ")

    reader = csv.reader(map(noted, texts), delimiter=separator, strict=True, skipinitialspace=True)
    done = 0
    while True:
        try:
            for cells in reader:
                if any(cells):
                    yield done + 1, [trimmed(cell) if cell[-1:] == " " else cell for cell in cells]
                written.clear()
                done = reader.line_num
            return
        except csv.Error as error:
            if reader.line_num > done + 1:  # It took the lines after it for its text.
                raise reading.error(done + 1, f"a quote is left open ({error})") from None
            reading.on_fault(done := reader.line_num, f"a quote is misplaced ({error})")


def _note_decimal_commas(sample: list[_Line], reading: Reading) -> None:
    """Where spreadsheets separate with semicolons, 1.200 may be twelve hundred."""
    for line, cells in sample:
        for cell in filter(_LOCAL_NUMBER.fullmatch, cells):
            cause = "a number has a decimal point, and nothing between its thousands"
            reading.on_note(f'{reading.name}:{line}: "{cell}" may not be read as it was meant: {cause}')
            return


def _key(name: str) -> str:
    return escaped(name.strip()).casefold()


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _header_place(sample: list[_Line], reading: Reading) -> int | None:
    """Which of these rows names the columns. Those above it are a title."""
    if reading.header is False:
        return None
    rows = [cells for _, cells in sample]
    wanted = set(map(_key, reading.names - {COLUMNS}))
    width = max(map(_filled, rows))
    first = next(place for place, cells in enumerate(rows) if _filled(cells) > min(width // 2, width - 1))
    hits = [len(wanted.intersection(map(_key, cells))) for cells in rows[: first + 1]]
    if any(hits):
        return hits.index(max(hits))
    if reading.header or (reading.is_table and _could_be_header(rows[first])):
        return first
    if reading.is_table:
        cause = "this does not look like a header; give the table `header: false` or `header: true`"
        raise reading.error(sample[first][0], cause)
    if COLUMNS in reading.names:
        return None
    if wanted and not reading.joined:
        name = min(reading.names)
        hint = did_you_mean(name, rows[first]) or "; without a header, write columns[0], columns[1], …"
        raise reading.error(sample[first][0], f'no column is named "{name}"{hint}')
    if not _could_be_header(rows[first]):
        return None
    if any(to_number(cell) is not None for cells in rows[first + 1 :] for cell in cells):
        reading.on_note(f"{reading.name}:{sample[first][0]}: read as a header; --no-header reads it as a row")
        return first
    reading.on_note(f"{reading.name}:{sample[first][0]}: read as a row; --header reads it as a header")
    return None


def _could_be_header(cells: Iterable[str]) -> bool:
    return not any(cell[:1].isdigit() or to_number(cell) is not None for cell in cells)


def _named(header: _Line, lines: Iterable[_Line], reading: Reading) -> Iterator[Record]:
    number, titles = header
    names = _names(number, titles, reading)
    width = len(names)
    wants_columns = (
        COLUMNS in reading.names and COLUMNS not in names and WHOLE not in reading.projection.paths
    )
    for line, cells in lines:
        if any(cells[width:]) or (len(cells) == 1 and width > 2):
            reading.on_fault(line, f"the row has {len(cells)} cell(s), and the header {width}")
        elif cells != titles:  # Files that were joined end to end repeat it.
            record: Record = dict(zip(names, cells, strict=False))
            if wants_columns:
                record[COLUMNS] = cells
            yield record


def _names(line: int, titles: list[str], reading: Reading) -> list[str]:
    """The header's names, spelt as the query spells them where only the case differs."""
    names = [title.strip() for title in titles]
    while not names[-1] and len(names) > 1:
        names.pop()
    names = [name or f"column{place}" for place, name in enumerate(names)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise reading.error(line, f'two columns are named "{twice[0]}"')
    keys = list(map(_key, names))
    for name in sorted(reading.names - {COLUMNS, *names, *map(escaped, names)}):
        if _key(name) in keys and names[keys.index(_key(name))] not in reading.names:
            names[keys.index(_key(name))] = name
        elif not reading.joined:
            hint = did_you_mean(name, names)
            reading.on_note(f'{reading.name}:{line}: no column is named "{name}", so it is NULL{hint}')
    return names


def reader_of(separator: str) -> Callable[[BufferedReader, Reading], Iterator[Rows]]:
    return lambda stream, reading: read_delimited(stream, reading, separator)
