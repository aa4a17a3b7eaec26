"""How long uploads are kept, and how much disk space they may use."""

import math
import os
from dataclasses import dataclass, fields, replace

from explainers.core.errors import InputError
from explainers.core.formatting import format_count, to_text

BYTES_PER_MB = 1_000_000


@dataclass(frozen=True)
class UploadLimits:
    """Uploads are deleted `minutes` after the browser's last tab disconnects.

    One browser may store `browser_mb` megabytes, and all browsers together `server_mb`.
    """

    minutes: float = 120
    browser_mb: float = 2000
    server_mb: float = 10_000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (math.isfinite(value) and value >= 0):
                raise InputError(f"The upload limit {name} must be finite and >= 0; got {value!r}.")

    def apply_environment(self) -> "UploadLimits":
        """Return these limits, overridden by any variables `LIMEWOOD_UPLOAD_<FIELD>`."""
        overrides = {}
        for field in fields(self):
            variable = f"LIMEWOOD_UPLOAD_{field.name.upper()}"
            if text := os.environ.get(variable):
                try:
                    overrides[field.name] = float(text)
                except ValueError:
                    raise InputError(f"{variable} must be a number; got {text!r}.") from None
        return replace(self, **overrides)

    def describe_duration(self) -> str:
        """Return the retention time `minutes` as text, such as "2 hours" or "90 minutes"."""
        if self.minutes >= 60 and self.minutes % 60 == 0:
            return format_count(int(self.minutes // 60), "hour")
        return f"{to_text(self.minutes)} minute{'' if self.minutes == 1 else 's'}"


def format_megabytes(byte_count: float) -> str:
    megabytes = byte_count / BYTES_PER_MB
    return f"{megabytes:,.0f} MB" if megabytes >= 10 or not byte_count else f"{max(round(megabytes, 1), 0.1):g} MB"
