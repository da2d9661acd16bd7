"""Compile every `kernels` module with Cython; without a C compiler, install them as they are."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}
# Fused multiply-adds round differently, and plans must not depend on the machine.
FLAGS = [] if sys.platform == "win32" else ["-O3", "-g0", "-ffp-contract=off"]

sources = [
    path
    for package in ("heap", "msa")
    for path in sorted(Path(package).glob("**/kernels/*.py"))
    if path.stem != "__init__"
]
extensions = cythonize(
    [
        Extension(".".join(path.with_suffix("").parts), [path.as_posix()], extra_compile_args=FLAGS)
        for path in sources
    ],
    build_dir="build/cython",
    compiler_directives=DIRECTIVES,
)
for extension in extensions:
    extension.optional = True

setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})
