"""Limits on the size of input."""

from explainers.core.errors import InputError

LIMITS = {"rows": 1_000_000, "features": 500, "classes": 50, "MB": 500, "levels": 1000}
MAX_FILE_BYTES = LIMITS["MB"] * 1_000_000
MAX_PYTHON_FEATURE_COUNT = 2000
MAX_SCAN_COUNT = 1200  # The pairs of this many scans stay within the limit on rows.
MAX_SCAN_MB = 200  # Decompressed. A full scan of 3,700 × 1,000 points has 30 MB.


def check_limit(count: float, unit: str, subject: str, max_count: int | None = None) -> None:
    """Raise `InputError` if `count` exceeds `max_count`, which defaults to `LIMITS[unit]`.

    `subject` names the input at the start of the message. `count` is not reported, because callers stop counting at the
    limit.
    """
    max_count = max_count or LIMITS[unit]
    if count > max_count:
        raise InputError(f"{subject} has more than the limit of {max_count:,} {unit}. Use a smaller part of it.")


def check_unpacked_size(byte_count: int, file_name: str) -> None:
    """Raise `InputError` if `byte_count`, the decompressed size of `file_name`, exceeds the limit on file size."""
    check_limit(byte_count / 1e6, "MB", f"Unpacked, {file_name}")
