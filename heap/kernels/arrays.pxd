# Names for the kernels' array types, because mypy cannot parse `cython.longlong[::1]`.
# Callers pass `array.data`: uncompiled, that memoryview yields plain Python numbers.
ctypedef long long[::1] Ints
ctypedef double[::1] Floats
