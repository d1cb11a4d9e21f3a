"""arrowtok as a function for `datasets.map`. Nothing here imports `datasets` before it must."""
