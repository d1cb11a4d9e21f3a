"""Seeds for the shuffles of a mixture."""

import hashlib


def derive_seed(seed: int, purpose: object) -> int:
    """An independent state of the shuffle for each use of the caller's seed."""
    digest = hashlib.sha256(f"{seed} {purpose}".encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)
