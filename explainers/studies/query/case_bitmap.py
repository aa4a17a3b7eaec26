"""A subset of a study's cases as a compressed bitmap, for conditions whose list of ids would not fit in a URL."""

import base64
import zlib

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.formatting import truncate_text
from explainers.core.hashing import compute_sha256

CHECKSUM_LENGTH = 8


def _compute_checksum(all_ids: pd.Index) -> str:
    return compute_sha256("\n".join(all_ids))[:CHECKSUM_LENGTH]


def encode_bitmap(all_ids: pd.Index, selected_ids: pd.Index) -> str:
    """Return a URL-safe token: a checksum of `all_ids`, then one bit for each of them."""
    compressed = zlib.compress(np.packbits(all_ids.isin(selected_ids)).tobytes())
    return _compute_checksum(all_ids) + base64.urlsafe_b64encode(compressed).decode().rstrip("=")


def decode_bitmap(all_ids: pd.Index, token: str) -> pd.Index:
    """Return the ids that `token` selects. Raises `InputError` unless `encode_bitmap` made it for `all_ids`."""
    if token[:CHECKSUM_LENGTH] != _compute_checksum(all_ids):
        raise InputError(
            f"The selection {truncate_text(token)!r} was made on other cases than this study's. Select again."
        )
    byte_count = (len(all_ids) + 7) // 8
    try:
        compressed = base64.urlsafe_b64decode(token[CHECKSUM_LENGTH:] + "==")
        packed = zlib.decompressobj().decompress(compressed, byte_count + 1)
    except (ValueError, zlib.error):
        packed = b""
    if len(packed) != byte_count:
        raise InputError(f"The selection {truncate_text(token)!r} is truncated or corrupt. Select again.")
    return all_ids[np.unpackbits(np.frombuffer(packed, np.uint8), count=len(all_ids)).astype(bool)]
