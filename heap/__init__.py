"""Static allocation: give every interval of time an offset in one heap."""

from heap.buffer import Buffer, Gap
from heap.comparison import compare
from heap.csv_file import read_csv, write_csv
from heap.drawing import plot
from heap.errors import (
    AlignmentError,
    CapacityError,
    ColocationError,
    FixedOffsetError,
    HeapError,
    InputError,
    NoFitError,
    OverlapError,
    PackingError,
)
from heap.incremental import BestFitHeap
from heap.packer import pack
from heap.packing import Packing
from heap.problem import Problem
from heap.validation import check

__all__ = [
    "AlignmentError",
    "BestFitHeap",
    "Buffer",
    "CapacityError",
    "ColocationError",
    "FixedOffsetError",
    "Gap",
    "HeapError",
    "InputError",
    "NoFitError",
    "OverlapError",
    "Packing",
    "PackingError",
    "Problem",
    "check",
    "compare",
    "pack",
    "plot",
    "read_csv",
    "write_csv",
]
