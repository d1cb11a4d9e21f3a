"""Joins rows of tokens into rows of a trainer's length. docs/training.md gives the rules."""
