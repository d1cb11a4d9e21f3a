"""Arrow columns in and out, without a copy wherever the layout allows."""
