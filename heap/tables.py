"""The small HTML tables that notebooks show."""

from collections.abc import Mapping, Sequence
from html import escape

PREVIEW_ROWS = 10


def html_table(caption: str, rows: Sequence[Mapping[str, object]], total: int) -> str:
    """A captioned table of the first `rows` out of `total`, without its empty columns."""
    columns = [key for key in (rows[0] if rows else ()) if any(_cell(row[key]) for row in rows)]
    lines = ["".join(f"<th>{escape(key)}</th>" for key in columns)]
    lines += ["".join(f"<td>{_cell(row[key])}</td>" for key in columns) for row in rows]
    if total > len(rows):
        lines.append(f'<td colspan="{len(columns)}">and {total - len(rows):,} more</td>')
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><caption>{escape(caption)}</caption>{body}</table>"


def _cell(value: object) -> str:
    return "" if value is None else escape(str(value))
