"""Short fingerprints, to tell later whether something has changed."""

from hashlib import sha256


def digest(*values: object) -> str:
    return sha256(repr(values).encode()).hexdigest()[:16]
