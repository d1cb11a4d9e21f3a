"""Reading and writing files: file systems, formats, the inputs of a run and their tasks."""
