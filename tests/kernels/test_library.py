"""The machine code that is loaded belongs to the kernels' sources, and suits the processor."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from arrowtok.errors import InputError, InstallError
from arrowtok.kernels.runtime import building, library, platforms
from tests.support import ROOT, reference_ids, tokenizer_file

ROWS = ["It's 1234 naïve 漢字 привет 🙂\n" * 9, "", None, "x" * 300]
ENCODE = """
import json, sys, arrowtok
tok, rows = arrowtok.load(sys.argv[1]), json.loads(sys.argv[2])
tok.encode("A sentence.")
print(json.dumps([tok.encode(rows).to_pylist(), [*sys.modules]]))
"""


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """A copy of the kernels with no build, and nothing installed. `load_library` looks afresh."""
    copy = tmp_path / "clone/arrowtok/kernels"
    shutil.copytree(library.SOURCES, copy, ignore=shutil.ignore_patterns("builds", "__pycache__"))
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if not _has_builds(entry)])
    monkeypatch.setattr(library, "SOURCES", copy)
    monkeypatch.setattr(library, "BUILDS", copy / "builds")
    monkeypatch.setattr(library, "load_library", library.load_library.__wrapped__)
    monkeypatch.setattr(building, "has_compiler", lambda: False)
    return copy


def _has_builds(entry):
    return Path(entry, "arrowtok/kernels/builds").exists()


@pytest.fixture(scope="module", autouse=True)
def build():
    return library.load_library().folder


def change(sources):
    with (sources / "normalize/output.py").open("a") as file:
        file.write("# changed\n")


def test_the_compiler_is_pinned_for_the_build_alone():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    pins = {f"{name}=={version}" for name, version in library.COMPILER.items()}
    assert pins < {*project["build-system"]["requires"]}
    assert pins == {*project["project"]["optional-dependencies"]["kernels"]}
    assert not re.search("numba|llvmlite", " ".join(project["project"]["dependencies"]))


def test_an_installed_build_serves_the_same_kernels_and_no_others(sources, build, tmp_path):
    installed = tmp_path / "site/arrowtok/kernels/builds" / build.name
    shutil.copytree(build, installed)
    sys.path.append(str(tmp_path / "site"))
    assert library.load_library().folder == installed
    change(sources)
    with pytest.raises(InstallError, match=r"have changed.*run: pip install"):
        library.load_library()


def test_changed_kernels_are_rebuilt_once_if_the_compiler_is_there(sources, build, monkeypatch):
    compiled = []
    monkeypatch.setattr(building, "has_compiler", lambda: True)
    monkeypatch.setattr(
        building, "compile_into", lambda folder, *_: compiled.append(shutil.copytree(build, folder))
    )
    first = library.load_library().folder
    change(sources)
    second, third = library.load_library().folder, library.load_library().folder
    assert len(compiled) == 2 and first != second == third
    assert [path for path in library.BUILDS.iterdir() if path.is_dir()] == [second]


def test_a_damaged_library_is_an_error(tmp_path):
    host = platforms.host()
    (tmp_path / library.file_name(host, host.processors[0])).write_bytes(b"no code")
    with pytest.raises(InstallError, match="reinstall"):
        library.Library(tmp_path)


def test_a_variant_that_cannot_run_is_refused(monkeypatch):
    monkeypatch.setenv(library.PROCESSOR_VARIABLE, "x86-64-v9")
    with pytest.raises(InputError, match="choose one that runs here"):
        library.load_library.__wrapped__()


@pytest.mark.skipif(platforms.host().name != "linux-x86_64", reason="reads /proc/cpuinfo")
def test_the_variants_are_those_that_the_system_reports(build):
    flags = {*re.search(r"^flags.*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[0].split()}
    v3 = {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"}
    v4 = v3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
    level = 0 if "checked" in build.name else (v3 <= flags) + (v4 <= flags)
    assert library.load_library().runnable == platforms.X86_64[: level + 1]


def test_each_variant_gives_the_same_ids_with_few_imports():
    for processor in library.load_library().runnable:
        printed = subprocess.check_output(
            [sys.executable, "-c", ENCODE, tokenizer_file("gpt2"), json.dumps(ROWS)],
            cwd=ROOT,
            env=os.environ | {library.PROCESSOR_VARIABLE: processor},
        )
        ids, modules = json.loads(printed)
        assert ids == reference_ids("gpt2", ROWS)
        assert not {"numba", "llvmlite", "pandas", "joblib", "pyarrow.compute"} & {*modules}
