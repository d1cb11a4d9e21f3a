"""Local and remote files: locations, listing, reading text, and atomic writes."""
