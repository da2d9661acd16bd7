cimport cython
from heap.kernels.arrays cimport Floats, Ints

ctypedef long long i64


@cython.final
cdef class Timeline:
    cdef readonly double cost
    cdef public double traffic_price
    cdef readonly i64 work
    cdef double slowness, saved_cost
    cdef i64 count, dirty_count, saved_count
    cdef Floats weight, compute, link, default, other
    cdef Ints idle, spare, stalled, cursor, used, dirty, is_dirty, saved, is_saved
    cdef Ints first_copy, next_copy, start, done, size

    cdef double duration(self, i64 position, double moved) noexcept nogil
    cdef double saving(self, i64 position, i64 moved) noexcept nogil
    cdef void move_on_chip(self, i64 position, i64 moved) noexcept nogil
    cdef void add_copy(self, i64 copy, i64 start, i64 done, i64 size) noexcept nogil
    cdef void remove_copy(self, i64 copy) noexcept nogil
    cdef void mark(self, i64 position) noexcept nogil
    cdef i64 earliest_change(self) noexcept nogil
    cdef double settle(self) noexcept nogil
    cdef i64 serve(self, i64 changed) noexcept nogil
    cdef void save(self, i64 position) noexcept nogil
    cdef void commit(self) noexcept nogil
    cdef void rollback(self) noexcept nogil
