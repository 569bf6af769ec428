"""Decoding of delimited text, workbooks and SPSS data files into rows of text cells."""

import codecs
import csv
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import NamedTuple

lazy import charset_normalizer
lazy import pyreadstat
lazy import python_calamine

from parlour_evaluation.stats.files.errors import RatingsFileError

MAX_BYTES = 50_000_000
MAX_UNPACKED_BYTES = 200_000_000
MAX_CELLS = 20_000_000
MAX_LINE_LENGTH = 100_000
DELIMITERS = ",;\t| "
ZIP_SIGNATURE, OLE_SIGNATURE, SPSS_SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", (b"$FL2", b"$FL3")
ENCODINGS_BY_BOM = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
LEGACY_ENCODINGS = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "mac_roman"]
LEGACY_ENCODINGS += ["cp874", "cp932", "cp949", "cp950", "gb18030"]
"""The code pages in which Excel and SPSS save text, most common first."""

Row = Sequence[str]


class Sheet(NamedTuple):
    """One way to read a file as rows: a worksheet, or the text split at one delimiter."""

    name: str
    """The worksheet's name, or "" for a file that has only one table."""
    iterate_rows: Callable[[], Iterator[Row]]
    delimiter: str = ""
    variable_labels: Sequence[str] = ()
    """A second name for each column, from SPSS."""
    value_labels: Mapping[int, Mapping[str, str]] = {}
    """By column index, the label of each numeric code, from SPSS."""


def check_size(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise RatingsFileError(f"A ratings file can have {MAX_BYTES // 1_000_000} MB at most.")


def load_sheets(data: bytes) -> list[Sheet]:
    """Return the candidate tables in `data`, whose format is detected from its content.

    Raise RatingsFileError if it is too large, damaged or in an unsupported format.
    """
    check_size(data)
    if data.startswith((ZIP_SIGNATURE, OLE_SIGNATURE)):
        return load_workbook(data)
    if data.startswith(SPSS_SIGNATURES):
        return [load_spss_file(data)]
    text = decode_text(data)
    if re.search(r"[\x01-\x08\x0e-\x19]", text[:1000]) or re.match(r"\s*(%PDF|<[?!]|<html|[\[{]\s*[\[{\"])", text):
        raise RatingsFileError("The file is not a table. Save it as CSV, tab-separated text, .xlsx or SPSS .sav.")
    text = text.removesuffix("\x1a")
    return [Sheet("", partial(iterate_csv_rows, text, delimiter), delimiter) for delimiter in DELIMITERS]


def decode_text(data: bytes) -> str:
    """Decode `data` by its byte order mark, as UTF-8, or else in the encoding that charset-normalizer detects."""
    encoding = next((name for mark, name in ENCODINGS_BY_BOM.items() if data.startswith(mark)), "")
    if not encoding and data[:200].count(0) > 20:
        encoding = "utf-16-le" if data[1:200:2].count(0) > data[:200:2].count(0) else "utf-16-be"
    if not encoding:
        try:
            return data.decode()
        except UnicodeDecodeError:
            encoding = detect_legacy_encoding(data)
    # Names only need to stay distinct, so undecodable bytes are escaped rather than rejected.
    return data.decode(encoding, "backslashreplace")


def detect_legacy_encoding(data: bytes) -> str:
    """Return the most plausible of `LEGACY_ENCODINGS` for the non-ASCII cells in `data`."""
    cells = dict.fromkeys(cell for cell in re.split(rb"[,;\t\r\n]", data[:1_000_000]) if not cell.isascii())
    sample = b" ".join(islice(cells, 500))
    # Accented Latin text is mostly ASCII, and is too short here to tell the Latin code pages apart reliably.
    if sum(byte > 127 for byte in sample) <= len(sample) / 3:
        return LEGACY_ENCODINGS[0]
    match = charset_normalizer.from_bytes(sample, cp_isolation=LEGACY_ENCODINGS).best()
    return match.encoding if match else LEGACY_ENCODINGS[0]


def iterate_csv_rows(text: str, delimiter: str) -> Iterator[Row]:
    def iterate_lines() -> Iterator[str]:
        for match in re.finditer(rf"[^\r\n]{{1,{MAX_LINE_LENGTH + 1}}}+(?:\r\n?|\n)?|\r\n?|\n", text):
            if len(line := match[0]) > MAX_LINE_LENGTH:
                raise RatingsFileError(f"A line can have {MAX_LINE_LENGTH:,} characters at most. Is this a CSV file?")
            yield line

    # Space-separated text comes from R's `write.table`, which escapes quotes with a backslash.
    escape_character = "\\" if delimiter == " " else None
    return csv.reader(iterate_lines(), delimiter=delimiter, skipinitialspace=True, escapechar=escape_character)


@contextmanager
def open_zip(data: bytes) -> Iterator[zipfile.ZipFile]:
    """Open `data` as a ZIP file. Raise RatingsFileError if it, or a member that the block reads, is unreadable."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield archive
    except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
        raise RatingsFileError("The file is damaged or has a password. Download it again.") from None


def check_workbook_size(data: bytes) -> None:
    """Raise RatingsFileError if a zipped workbook would exceed `MAX_UNPACKED_BYTES`, or its sheets `MAX_CELLS`.

    calamine allocates the whole rectangle up to the last cell, so one stray value far from the data must be refused.
    """
    with open_zip(data) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise RatingsFileError(f"A workbook can unpack to {MAX_UNPACKED_BYTES // 1_000_000} MB at most.")
        cell_count = 0
        for name in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                continue
            xml = archive.read(name)
            rows = {int(number) for number in re.findall(rb'row [^>]*?\br="(\d{1,9})"', xml)}
            columns = set(re.findall(rb' r="([A-Z]{1,3})\d+"[^>/]*>', xml))
            widths = (sum((letter - 64) * 26**power for power, letter in enumerate(name[::-1])) for name in columns)
            cell_count += max(rows, default=0) * max(widths, default=0)
            if cell_count > MAX_CELLS:
                raise RatingsFileError(
                    f"A workbook can span {MAX_CELLS:,} cells at most. Delete any stray cells far from the data."
                )


def format_typed_cell(value: object) -> str:
    """Return a workbook's or SPSS cell as text. A whole number has no fraction, and a missing value is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else "" if value != value else repr(value)
    return "" if value is None else str(getattr(value, "value", value))


def format_typed_rows(rows: Iterable[Iterable[object]]) -> Iterator[Row]:
    return (list(map(format_typed_cell, row)) for row in rows)


def load_workbook(data: bytes) -> list[Sheet]:
    """Return the visible worksheets of an .xlsx, .xls, .xlsb or .ods workbook."""
    if data.startswith(ZIP_SIGNATURE):
        check_workbook_size(data)
    try:
        workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        worksheets = [
            workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in workbook.sheets_metadata
            if sheet.typ == python_calamine.SheetTypeEnum.WorkSheet
            and sheet.visible == python_calamine.SheetVisibleEnum.Visible
        ]
    except python_calamine.CalamineError as error:
        raise RatingsFileError(f"The workbook is damaged or has a password ({error}).") from None
    return [
        Sheet(sheet.name, partial(format_typed_rows, sheet.to_python(skip_empty_area=False, preserve_errors=True)))
        for sheet in worksheets
    ]


def load_spss_file(data: bytes) -> Sheet:
    """Return the table of an SPSS .sav file. Values that it declares as missing are empty."""
    try:
        _, metadata = pyreadstat.read_sav(io.BytesIO(data), metadataonly=True, output_format="dict")
        row_limit = MAX_CELLS // max(len(metadata.column_names), 1)
        if (metadata.number_rows or 0) > row_limit:
            raise RatingsFileError(f"An SPSS file can have {MAX_CELLS:,} cells at most.")
        columns, metadata = pyreadstat.read_sav(io.BytesIO(data), row_limit=row_limit, output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeDecodeError) as error:
        raise RatingsFileError(f"The SPSS file is damaged ({error}).") from None
    value_labels = {
        index: {format_typed_cell(code): label for code, label in metadata.variable_value_labels[name].items()}
        for index, name in enumerate(columns)
        if name in metadata.variable_value_labels
    }
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    labels = [label or "" for label in metadata.column_labels]
    return Sheet("", partial(format_typed_rows, rows), variable_labels=labels, value_labels=value_labels)
