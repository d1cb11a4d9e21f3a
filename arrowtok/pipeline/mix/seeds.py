"""One state of the shuffle for each use of a user's seed."""

import hashlib


def seed_of(seed: int, purpose: object) -> int:
    digest = hashlib.sha256(f"{seed} {purpose}".encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)
