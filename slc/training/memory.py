"""Refusing a job that cannot fit in the machine, before it starts."""

import psutil

from slc.errors import SettingsError


def require_memory(size: float, what: str, advice: str) -> None:
    limit = psutil.virtual_memory().total
    if size > limit:
        raise SettingsError(
            f"{what} would take {size / 1e9:,.1f} GB, but this machine has {limit / 1e9:,.1f} GB. "
            f"{advice}"
        )
