cimport cython
from msa.planner.kernels.room cimport Room
from msa.planner.kernels.stays cimport Stays
from msa.planner.kernels.timeline cimport Timeline
from msa.planner.kernels.touches cimport Touches

ctypedef long long i64


@cython.final
cdef class Timer:
    cdef Stays stays
    cdef Touches touches
    cdef Timeline timeline
    cdef Room room
    cdef public i64 prefetch_start
    cdef bint lends
    cdef i64 slices, first, last, size, fetch_start, evict_start, evict_done

    cdef void wish(self, i64 first, i64 last, bint wraps, bint refetches) noexcept nogil
    cdef void wish_prefetch(self) noexcept nogil
    cdef void wish_refetch(self) noexcept nogil
    cdef i64 start_for(self, i64 earliest, i64 deadline) noexcept nogil
    cdef void wish_eviction(self) noexcept nogil
    cdef void attach(self, i64 stay, i64 offset, bint at_top) noexcept nogil
    cdef void attach_prefetch(self, i64 stay, i64 offset, bint at_top) noexcept nogil
    cdef void attach_slice(
        self, i64 stay, i64 start, i64 low, i64 high, bint from_top
    ) noexcept nogil
    cdef void attach_eviction(self, i64 stay, i64 offset) noexcept nogil
