"""A stay as plain data, outside the kernels."""

from __future__ import annotations

from typing import NamedTuple


class Transfer(NamedTuple):
    """A copy of the bytes `[low, high)` of a buffer, between two positions."""

    is_eviction: bool
    start: int
    done: int
    low: int
    high: int


class Stay(NamedTuple):
    """The touches from `first` to `last`, both included, on chip at `offset`."""

    first: int
    last: int
    offset: int
    wraps: bool
    """It is the cross-program prefetch: held to the end, unless it has a transfer to refetch it."""
    borrows: bool
    """Its first write takes the place of another stay, which ends with a read in that step."""
    transfers: list[Transfer]
