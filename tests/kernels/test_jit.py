"""Numba's private interfaces are in use, and kernels stay correct when they change."""

import json
import os
import re
import subprocess
import sys

import pytest

from arrowtok.kernels import jit
from tests.support import ROOT, reference_ids, tokenizer_file

# Each is made after Numba has loaded and compiled once, so that Numba itself goes on working.
CHANGES = {
    "nothing": "",
    "a module moved": "sys.modules['numba.core.registry'] = None",
    "a class is gone": "del caching.NullCache",
    "a method takes more": "caching.NullCache.save_overload = lambda self, a, b, c=None: None",
    "an option is gone": "del cpu.CPUTargetOptions.__bases__[0]._nrt",
    "results are saved otherwise": "compiler.CompileResult._reduce = lambda self: ()",
    "results are loaded otherwise": "del compiler.CompileResult._rebuild",
}
START = """
import json, sys
import numba, numpy as np
numba.njit(lambda: 0)()
from numba.core import caching, compiler, cpu
"""
SMALL_KERNEL = """
from arrowtok.kernels import jit, memory

@jit.inline
def difference(first, second):
    return first - second

@jit.kernel
def measure(text):
    return difference(text[0], text[1]), memory.word_at(text, 1)

print(json.dumps([measure(np.array([1, 3], np.uint8)), sum(measure.stats.cache_hits.values())]))
"""
PAST_THE_END = """
from arrowtok.kernels import jit, memory

read = jit.kernel(lambda text, index: memory.load_word(text, index))
text = np.zeros(16, np.uint8)[:8]
read(text, 0)
try:
    read(text, 1)
except IndexError:
    print('"refused"')
"""
WHOLE_ENGINE = """
import arrowtok
rows, tok = json.loads(sys.argv[1]), arrowtok.load(sys.argv[2])
print(json.dumps(tok.encode(rows).to_pylist()))
"""


@pytest.fixture
def run(tmp_path):
    def run(change, program, *arguments):
        done = subprocess.run(
            [sys.executable, "-c", START + CHANGES[change] + program, *arguments],
            cwd=ROOT,
            env=os.environ | {"ARROWTOK_CACHE": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    return run


def test_the_installed_numba_is_as_expected():
    assert jit.private


def test_one_module_imports_from_inside_numba():
    inside = re.compile(r"numba\.(?!extending|njit|__version__)\w")
    users = [
        p.name for p in (ROOT / "arrowtok").rglob("*.py") if inside.search(p.read_text("utf-8"))
    ]
    assert users == ["undocumented.py"]


@pytest.mark.slow
def test_machine_code_is_kept(run):
    assert [run("nothing", SMALL_KERNEL)[0] for _ in range(2)] == [[[-2, 3], 0], [[-2, 3], 1]]


@pytest.mark.slow
def test_intrinsics_check_their_bounds_on_request(run, monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    assert run("nothing", PAST_THE_END)[0] == "refused"


@pytest.mark.slow
@pytest.mark.parametrize("change", list(CHANGES)[1:])
def test_a_change_costs_only_time(run, change):
    only_the_cache = change.startswith("results")
    for _ in range(2 if only_the_cache else 1):
        printed, notices = run(change, SMALL_KERNEL)
        assert printed == [[-2, 3], 0]
        assert ("is not as expected" in notices) != only_the_cache


@pytest.mark.slow
def test_the_public_route_gives_the_same_ids(run):
    rows = ["It's 1234 naïve 漢字 привет 🙂\n" * 9, "", "x" * 300]
    ids, notices = run("a module moved", WHOLE_ENGINE, json.dumps(rows), tokenizer_file("gpt2"))
    assert "is not as expected" in notices
    assert ids == reference_ids("gpt2", rows)
