"""Libraries that only an optional extra installs."""

from importlib.util import find_spec

from dscli.runtime.errors import UsageError


def require_extra(extra: str, what: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise UsageError(
            f"{what} needs {missing[0]}, which is not installed; "
            f'in the dscli source folder, run: pip install ".[{extra}]"'
        )
