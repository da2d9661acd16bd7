import importlib
import os

import pytest

from tests.places import ROOT

KERNELS = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in ("heap", "msa")
    for path in sorted((ROOT / package).glob("**/kernels/*.py"))
    if path.stem != "__init__"
]


@pytest.mark.skipif(
    os.environ.get("MSA_REQUIRE_COMPILED") != "1", reason="a C compiler is optional"
)
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_kernel_in_use_is_compiled(kernel):
    assert not importlib.import_module(kernel).__file__.endswith(".py")
