import json

import pytest

import arrowtok
from arrowtok.util.logging import warn_once
from tests.transforms.chat.chatting import smollm


@pytest.fixture
def counts_of(tmp_path, caplog):
    """Encodes a row in a file, and gives the counts that the summary has for it."""

    def counts_of(row, template, **options):
        (path := tmp_path / "chat.jsonl").write_text(f"{json.dumps(row)}\n" * 3)
        summary = arrowtok.encode_files(
            path, tmp_path / "out", smollm(), chat=True, chat_template=template, **options
        )
        always = "tokens_learned", "rows_without_labels"
        return {name: count / 3 for name, count in summary.counts.items() if name not in always}

    warn_once.cache_clear()
    return counts_of
