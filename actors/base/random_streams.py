"""Derives each random stream from a seed and a purpose, so that none depends on timing or on another."""

import hashlib
import random


def derive_seed(*parts: int | str | None) -> int:
    """Hash the parts into a 64-bit seed."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


def random_stream(*parts: int | str | None) -> random.Random:
    """Return a random generator that is seeded by the parts."""
    return random.Random(derive_seed(*parts))
