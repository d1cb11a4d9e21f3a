from tests.io.formats.conftest import saved, scratch_folder  # noqa: F401
