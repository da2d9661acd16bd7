"""Reading files as people have them, and replacing files without ever leaving half of one.

Each function takes the class of the error to raise, so that `msa` can raise its own.
"""

import codecs
import gzip
import io
import os
import shutil
import sys
import uuid
import zlib
from pathlib import Path

from heap.errors import InputError
from heap.units import format_bytes

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 1 << 30

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 22
_BYTE_ORDER_MARKS = (  # UTF-32's begins like UTF-16's, so it comes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def source_name(path: PathLike) -> str:
    """What messages call a file."""
    return "<stdin>" if path == "-" else os.fspath(path)


def read_text(
    path: PathLike, *, limit: int = MAX_FILE_BYTES, error: type[Exception] = InputError
) -> str:
    """`read_bytes`, then `decode`."""
    return decode(read_bytes(path, limit=limit, error=error), source_name(path), error=error)


def read_bytes(
    path: PathLike, *, limit: int = MAX_FILE_BYTES, error: type[Exception] = InputError
) -> bytes:
    """The contents of a file, or of standard input for '-', unzipped if they are gzip.

    More than `limit` bytes, before or after unzipping, are refused.
    """
    _require_path(path, error)
    name = source_name(path)
    if path != "-" and Path(path).is_dir():
        raise error(f"{name} is a folder, not a file")

    def drain(stream: io.BufferedIOBase | io.BufferedReader) -> bytes:
        contents = io.BytesIO()
        while chunk := stream.read(_CHUNK_BYTES):
            if contents.tell() + len(chunk) > limit:
                raise error(f"{name} holds more than the limit of {format_bytes(limit)}")
            contents.write(chunk)
        return contents.getvalue()

    try:
        if path == "-":
            data = drain(sys.stdin.buffer)  # type: ignore[arg-type]
        else:
            with Path(path).open("rb") as stream:
                data = drain(stream)
        if data.startswith(_GZIP_MAGIC):
            data = drain(gzip.GzipFile(fileobj=io.BytesIO(data)))
    except FileNotFoundError:
        raise error(f"{name}: no such file") from None
    except EOFError:
        raise error(f"{name} is a truncated gzip file") from None
    except (gzip.BadGzipFile, zlib.error) as cause:
        raise error(f"{name} is a damaged gzip file ({cause})") from None
    except OSError as cause:
        raise error(f"cannot read {name}: {cause.strerror or cause}") from None
    return data


def decode(data: bytes, name: str, *, error: type[Exception] = InputError) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or else Windows-1252. Line ends are left as they are."""
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as cause:
        if encoding != "utf-8" or data.startswith(codecs.BOM_UTF8):
            raise error(f"{name} is not valid {encoding.upper()} at byte {cause.start}") from None
        try:
            text = data.decode("cp1252")
        except UnicodeDecodeError:
            raise error(f"{name} is a binary file, not text") from None
    if "\0" in text:
        raise error(f"{name} is a binary file, not text")
    return text.removeprefix("\ufeff")


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    even, odd = data[0:16:2], data[1:16:2]
    if len(data) >= 2 and all(even) and not any(odd):
        return "utf-16-le"
    if len(data) >= 2 and all(odd) and not any(even):
        return "utf-16-be"
    return "utf-8"


def write_atomically(
    path: PathLike, contents: str | bytes, *, error: type[Exception] = InputError
) -> None:
    """Replace a file in one step, so that a failure leaves the old one. Text becomes UTF-8.

    A name that ends in `.gz` is zipped. Links are followed and permissions kept. A pipe or a
    device cannot be replaced, and is written to instead.
    """
    _require_path(path, error)
    data = contents.encode(errors="backslashreplace") if isinstance(contents, str) else contents
    target = Path(path)
    if target.suffix == ".gz" and not data.startswith(_GZIP_MAGIC):
        data = gzip.compress(data, compresslevel=6, mtime=0)
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(target)), data)
    except FileNotFoundError:
        raise error(f"cannot write {target}: there is no folder {target.parent}") from None
    except OSError as cause:
        raise error(f"cannot write {target}: {cause.strerror or cause}") from None


def _require_path(path: object, error: type[Exception]) -> None:
    if not isinstance(path, str | os.PathLike):
        raise error(f"expected a file's path, not {type(path).__name__}")
    if "\0" in str(path):
        raise error(f"{path!r} is not a valid path")


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
