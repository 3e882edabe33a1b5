"""Refusing a job that cannot fit in the machine, before it starts."""

from slc.errors import SettingsError
from slc.training.machine import total_memory


def require_memory(size: float, what: str, advice: str) -> None:
    limit = total_memory()
    if size > limit:
        raise SettingsError(
            f"{what} would take {size / 1e9:,.1f} GB, but this machine has {limit / 1e9:,.1f} GB. "
            f"{advice}"
        )
