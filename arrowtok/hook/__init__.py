"""arrowtok as a function for `datasets.map`. Nothing here imports `datasets` before it must."""

from arrowtok.hook.batches import encode_mapped
from arrowtok.hook.function import encode_batch
from arrowtok.hook.whole import tokenize

__all__ = ["encode_batch", "encode_mapped", "tokenize"]
