"""The multi-pass profiler: a plan is rerun on the clock once for each kind of measurement."""
