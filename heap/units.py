"""Byte counts as people write them."""

import re
from fractions import Fraction

from heap.errors import InputError

_BINARY = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    spelling.lower(): base**power
    for power, unit in enumerate(_BINARY, start=1)
    for spelling, base in ((unit, 1024), (unit[:2], 1024), (unit[0], 1024), (unit[0] + "B", 1000))
}
_SIZE = re.compile(r"(\d{1,30}(?:_\d{3}){0,9}(?:\.\d{0,30})?|\.\d{1,30})\s*([a-z]*)", re.ASCII)


def format_bytes(count: float) -> str:
    """About three significant digits and a binary unit: '512 B', '1.5 KiB', '112 MiB'."""
    unit = "B"
    for larger in _BINARY:
        if abs(count) < 1023.5:
            break
        count, unit = count / 1024, larger
    digits = f"{count:.0f}" if unit == "B" or abs(count) >= 100 else f"{count:.3g}"
    return f"{digits} {unit}"


def parse_bytes(text: str, *, error: type[Exception] = InputError) -> int:
    """Read '4096', '32MiB' or '1.5 GiB', in any case, rounding down to whole bytes.

    KiB and K are 1,024 bytes, and kB is 1,000; likewise for the larger units.
    """
    match = _SIZE.fullmatch(text.strip().lower())
    if match is None or match[2] not in _UNITS:
        raise error(f"{text!r} is not a size: write bytes (4096) or use a unit (32MiB, 1.5GiB)")
    number, unit = Fraction(match[1]), _UNITS[match[2]]
    if unit == 1 and number.denominator != 1:
        raise error(f"{text!r} is not a whole number of bytes")
    return int(number * unit)
