"""Model-written text for every engine, and the reference's answers."""

from tests.loaded import prose
from tests.support import reference, reference_ids

TEXTS = ["Hello world", None, "", "naïve 漢字<|endoftext|> 🙂", "it's '; DROP TABLE t; --\0", "007"]
# More rows than any engine puts in one batch by default, with whole batches of nulls.
MANY = [*TEXTS, *(prose(row % 20, row) for row in range(6000)), *[None] * 5000, *TEXTS]


def answers(name, texts=TEXTS, *, skip_special_tokens=False, **options):
    """The ids, the count and the decoded text of each row."""
    decode = reference(name).decode
    return [
        (None, None, None) if ids is None else (ids, len(ids), decode(ids, skip_special_tokens))
        for ids in reference_ids(name, texts, **options)
    ]
