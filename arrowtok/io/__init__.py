"""File systems, file formats, the inputs of a run and their division into tasks."""
