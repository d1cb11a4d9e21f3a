"""`Tokenizer.encode_chat`, for whatever holds the conversations."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import BatchOptions
from arrowtok.core.options.values import has_labels, required_columns
from arrowtok.errors import InputError
from arrowtok.integrations.datasets import private_api
from arrowtok.integrations.datasets.batches import encode_mapped
from arrowtok.transforms.chat import encoding
from arrowtok.transforms.chat.options import parse_chat_options, take_input_columns


def encode_chat(
    encoder: Encoder, data: Any, more: tuple[Any, ...], keywords: Mapping[str, Any]
) -> Any:
    """Encodes a column or a table of conversations, or a batch that `map` passes."""
    options = parse_chat_options(BatchOptions, {"chat": True, **keywords})
    if not has_labels(options):
        raise InputError("encode_chat with chat=False needs prompt_column= and completion_column=")
    call = private_api.running_map()
    # A function that `map` calls may hand on its batch, and expects what `map` can take back.
    if more or (call and (call.is_direct or isinstance(data, Mapping))):
        return encode_mapped(encoder, data, options, *more)
    if isinstance(data, pa.Table | pa.RecordBatch | Mapping) or hasattr(data, "columns"):
        columns = take_input_columns(data, options)
    elif hasattr(data, "column_names"):
        raise InputError("for a dataset, use arrowtok.tokenize(dataset, tok, chat=True)")
    elif unusable := sorted(required_columns(options).keys() - {"messages_column"}):
        raise InputError(f"{unusable[0]}= needs a table, or a dict of columns; pass one")
    else:
        columns = {"messages_column": data}
    return pa.table(encoding.encode_and_warn(encoder, columns, options).columns)
