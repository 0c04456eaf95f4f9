"""What depends on the machine, and on the build under test."""

import platform
from pathlib import Path

from dscli.kernel import _native

HAS_FLOAT128 = (
    platform.machine() == "x86_64" and b"libstdc++" in Path(_native.__file__).read_bytes()
)
