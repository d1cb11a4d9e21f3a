"""What the entry points ask of an output on disk, before the run begins."""

from abc import ABC, abstractmethod
from typing import ClassVar

from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.filesystem.location import Location
from arrowtok.pipeline.run import FileRun, Output, Run


class StoredOutput(Output, ABC):
    """A file or a folder. None of the methods below writes anything."""

    is_folder: ClassVar[bool]
    name: str  # for messages
    location: Location

    @abstractmethod
    def check_writable(self, inputs: list[FileEntry]) -> None:
        """Raises if writing would harm one of the inputs, or is sure to fail."""

    def excluded_from_inputs(self) -> Location | None:
        """The location that the listing of inputs must skip."""
        return self.location

    def template_date(self) -> str | None:
        """The date that a chat template printed in the rows that are there already."""
        return None

    def resume(self, run: FileRun) -> FileRun | None:
        """Adapts a run to what earlier runs decided for the output. None if it starts afresh."""
        return None

    def count_tasks(self, run: Run) -> tuple[int, int]:
        """Counts all the tasks, and the finished ones. Raises if the run would be refused."""
        return 1, 0
