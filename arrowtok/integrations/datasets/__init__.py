"""The `datasets` integration: functions for `map`, `tokenize` and `pack`.

Nothing here imports `datasets` before it must.
"""
