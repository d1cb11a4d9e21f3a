"""arrowtok inside the objects of other libraries."""
