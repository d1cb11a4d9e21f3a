"""arrowtok inside other engines: one small module for each."""
