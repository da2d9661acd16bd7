cimport cython
from heap.kernels.arrays cimport Floats, Ints
from msa.planner.kernels.dice cimport Dice
from msa.planner.kernels.placer cimport Placer
from msa.planner.kernels.stays cimport Stays
from msa.planner.kernels.touches cimport Touches

ctypedef long long i64


@cython.final
cdef class Annealer:
    cdef Placer placer
    cdef Stays stays
    cdef Touches touches
    cdef Dice dice
    cdef Ints urn
    cdef Floats stake
    cdef i64 urn_size
    cdef i64 moves

    cdef i64 work(self) noexcept nogil
    cdef void move(self, double temperature) noexcept nogil
    cdef bint propose(self, i64 ticket) noexcept nogil
    cdef bint is_off_chip(self, i64 first, i64 last) noexcept nogil
    cdef bint keep_promises(self) noexcept nogil
    cdef bint hand_over(self, i64 write) noexcept nogil
    cdef bint grow(self, i64 first, i64 last) noexcept nogil
    cdef i64 reach(self, i64 touch, i64 direction) noexcept nogil
    cdef void make_way(self, i64 stay, i64 ticket) noexcept nogil
    cdef void cut(self, i64 stay, i64 touch) noexcept nogil
    cdef bint push_in(self, i64 first, i64 last) noexcept nogil
    cdef void rehouse(self, i64 stay, i64 lost_from, i64 lost_until) noexcept nogil
    cdef bint offer(self, i64 first, i64 last) noexcept nogil
    cdef void vary_style(self) noexcept nogil
