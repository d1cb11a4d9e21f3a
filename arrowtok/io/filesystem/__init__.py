"""Files, local or remote: where they are, listing them, reading text, and atomic writes."""
