"""Reads any ordinary files as one stream of tables. docs/inputs.md gives the rules."""

from arrowtok.corpus.inputs.batch import Batch, Place, Rejection
from arrowtok.corpus.inputs.corpus import IDS, TEXT, Content, Corpus
from arrowtok.corpus.inputs.options import ReadOptions
from arrowtok.corpus.inputs.planning import Task
from arrowtok.corpus.inputs.reader import Reader
from arrowtok.corpus.inputs.stamps import File

__all__ = [
    "IDS",
    "TEXT",
    "Batch",
    "Content",
    "Corpus",
    "File",
    "Place",
    "ReadOptions",
    "Reader",
    "Rejection",
    "Task",
]
