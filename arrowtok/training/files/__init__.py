"""The files that trainers read. docs/training.md gives the layouts."""
