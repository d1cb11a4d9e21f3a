from tests.formats.conftest import saved, scratch_folder  # noqa: F401
