cimport cython
from heap.kernels.arrays cimport Ints
from msa.planner.kernels.dice cimport Dice
from msa.planner.kernels.room cimport Room
from msa.planner.kernels.stays cimport Stays
from msa.planner.kernels.timer cimport Timer
from msa.planner.kernels.touches cimport Touches

ctypedef long long i64


@cython.final
cdef class Placer:
    cdef readonly Stays stays
    cdef readonly Timer timer
    cdef Touches touches
    cdef Room room
    cdef Dice dice
    cdef public bint at_top
    cdef bint pushes_for_copies
    cdef i64 first, last, size, span_count, displaced_count
    cdef Ints spans, displaced

    cpdef i64 replace(self, i64 first, i64 last, bint wraps, bint push) noexcept nogil
    cdef i64 place(self, i64 first, i64 last, bint wraps, bint push) noexcept nogil
    cdef bint clear_neighbours(self, bint wraps, bint push) noexcept nogil
    cdef void list_spans(self, bint wraps) noexcept nogil
    cdef void add_span(self, i64 begin, i64 end) noexcept nogil
    cdef bint clear_bytes(self, bint push) noexcept nogil
    cdef i64 pick_victim(self, i64 slot) noexcept nogil
    cdef i64 clear_addresses(self, bint push, i64 partner) noexcept nogil
    cdef bint is_in_the_way(self, i64 rectangle) noexcept nogil
    cdef void displace(self, i64 stay, i64 begin, i64 end) noexcept nogil
