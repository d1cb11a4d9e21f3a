"""Packs rows of tokens into rows of a trainer's length.

A segment is a row, or a part of a long row, that goes into one packed row.
"""
