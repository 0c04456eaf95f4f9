"""Prints the stub of the built kernel, for `make format` to keep and `make lint` to compare."""

import re

from nanobind.stubgen import StubGen

from dscli.kernel import _native

generator = StubGen(_native, max_expr_length=0)
generator.put(_native)
print("# Generated from bindings/ by `make format`.")
print(re.sub(r'"""\n +(.{1,86})\n +"""', r'"""\1"""', generator.get()).replace("\n\n", "\n"))
