cimport cython
from heap.kernels.arrays cimport Ints

ctypedef long long i64


@cython.final
cdef class Touches:
    cdef readonly i64 count, slots, last_position, low, high
    cdef Ints slot_at
    cdef Ints first, last, size, copy_bytes, highest_offset, slot, position, bytes, required
    cdef Ints unit_first, unit_last, block, enter
    cdef Ints live_after, unsaved_write, evict_from, fetch_from, slice_bytes, may_wrap
    cdef Ints lender, borrower

    cpdef bint widen(self, i64 first, i64 last) noexcept nogil
    cdef bint is_stay(self, i64 first, i64 last) noexcept nogil
    cdef i64 segment_end(self, i64 touch, i64 last) noexcept nogil
