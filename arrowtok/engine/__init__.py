"""The tokenizer itself: turns rows of text into ids, and ids back into text.

`Engine` chains the stages of tokenizer.json: added tokens, `normalizers`, `pre_tokenizers`, the
piece cache and one of the `models`. Each stage builds its tables in Python and gives a compiled
step from arrowtok/kernels. `decoders` go the other way, and `training` chooses new merges. "The
reference" is Hugging Face `tokenizers`.
"""
