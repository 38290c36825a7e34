"""Finding files, and opening them as text."""

import glob
import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from ..errors import InputError, nearest

MAX_LINE = 2**26  # characters in a line or cell
MAX_WHOLE = 2**30  # bytes in a file that cannot be read piece by piece
SAMPLE = 2**22  # bytes from which the encoding is told

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def find_files(paths: Paths) -> list[Path]:
    """Return the files that some paths or glob patterns name, each once. A workbook may end in `#Sheet`."""
    found: list[Path] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        matches = [path] if split_sheet(path)[0].exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))
        if not matches:
            beside = [file.name for file in path.parent.glob("*")]
            raise InputError(f"{given}: no such file. {nearest(path.name, beside) if beside else 'Check the path.'}")
        found += matches
    if not found:
        raise InputError("No file was named.")
    return list(dict.fromkeys(found))


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """Part `book.xlsx#Sheet` into the file and the sheet's name."""
    name, _, sheet = path.name.partition("#")
    return (path.with_name(name), sheet) if name and sheet and not path.exists() else (path, None)


def suffix_of(path: Path) -> str:
    """Return the suffix that tells the format: `.csv` for `data.CSV.gz`."""
    return Path(split_sheet(path)[0].name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_bytes(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file, gzipped or not. A failure to read it becomes an `InputError`."""
    try:
        with gzip.open(path) if str(path).lower().endswith(".gz") else open(path, "rb") as stream:
            yield cast(IO[bytes], stream)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from error


def read_bytes(path: PathLike) -> bytes:
    """Return a whole file, unpacked if it is gzipped."""
    with open_bytes(path) as stream:
        data = stream.read(MAX_WHOLE + 1)
    if len(data) > MAX_WHOLE:
        raise InputError(f"{path}: over {MAX_WHOLE >> 30} GiB. Save data of this size as CSV, JSON Lines or Parquet.")
    return data


def _decode(data: bytes, path: PathLike) -> tuple[str, str]:
    """Return the text and its encoding: UTF-8, UTF-16 or Windows-1252."""
    import ftfy

    try:
        text, encoding = ftfy.guess_bytes(data)
    except UnicodeError as error:
        raise InputError(f"{path}: not valid text ({error}). Save it as UTF-8.") from error
    if text.count("\0", 0, 100) > 3:
        raise InputError(f"{path}: not a text file. Check its suffix, or save it as UTF-8.")
    return text, encoding.removesuffix("-variants")  # that codec is written in Python, and slow


def read_text(path: PathLike) -> str:
    """Return the text of a file, gzipped or not, without a byte order mark and with `\\n` ending its lines."""
    return _decode(read_bytes(path), path)[0].removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: PathLike) -> Iterator[str]:
    """Yield the lines of a file of any size, as `read_text` would give them."""
    with open_bytes(path) as stream:
        sample, rest = stream.read(SAMPLE), stream.readline(4 * MAX_LINE)  # so as not to cut a character in two
        encoding = _decode(sample + rest.removesuffix(b"\n"), path)[1]
        stream.seek(0)
        text, number = io.TextIOWrapper(stream, encoding), 0
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
                if len(line) == MAX_LINE:
                    raise InputError(f"{path}, line {number}: over {MAX_LINE:,} characters. Split the text into rows.")
                yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise InputError(f"{path}: the encoding changes after line {number}. Save the file as UTF-8.") from error
