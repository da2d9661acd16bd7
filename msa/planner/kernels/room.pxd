cimport cython
from heap.kernels.arrays cimport Floats, Ints

ctypedef long long i64


@cython.final
cdef class Room:
    cdef readonly i64 capacity, work
    cdef public bint has_offsets
    cdef public Floats rent_before
    cdef readonly double rent
    cdef readonly Ints load
    cdef i64 slots, unused, found_count, edge_count
    cdef Ints begin, end, low, high, owner, owned, next_owned
    cdef Ints shelf, shelf_of, previous, following
    cdef Ints found, free, edge, edge_penalty

    cdef void reserve(self, i64 owner, i64 begin, i64 end, i64 low, i64 high) noexcept nogil
    cdef void release(self, i64 owner) noexcept nogil
    cdef void gather(self, i64 begin, i64 end) noexcept nogil
    cdef i64 first_shortage(self, i64 begin, i64 end, i64 size) noexcept nogil
    cdef void profile(self, i64 begin, i64 end, i64 offset, i64 size, bint from_top) noexcept nogil
    cdef void penalise(self, i64 rectangle, i64 size, i64 penalty) noexcept nogil
    cdef i64 cheapest_offset(self, i64 lowest, i64 highest, i64 limit, bint at_top) noexcept nogil
    cdef void sort_edges(self) noexcept nogil
