"""A fork at any moment leaves a child that works. Each test forks in a process of its own."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT, tokenizer_file

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

START = """
import os, random, signal, sys, threading, traceback
import arrowtok

def in_child(work):
    if not (pid := os.fork()):
        signal.alarm(60)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0

def beside(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
"""
WHILE_ENCODING = """
def texts(seed):
    generator = random.Random(seed)
    words = (generator.randbytes(5).hex() for _ in range(8000))
    return [" ".join(row) for row in zip(*[words] * 100)]

def encode(seed):
    while not stopping:
        tok.encode(texts(seed := seed + 2), n_jobs=2)

def check():
    cache = tok._encoder.engine._caches[0]
    logs = cache.logs
    assert tok.encode(rows, n_jobs=2).to_pylist() == expected
    tok.encode(texts(-2))
    assert cache.logs is not logs  # so its lock was free

tok, rows, stopping = arrowtok.load(sys.argv[1]), texts(-1), False
expected = tok.encode(rows).to_pylist()
threads = [beside(encode, seed) for seed in (10, 11)]
for _ in range(25):
    in_child(check)
stopping = True
for thread in threads:
    thread.join()
"""
WHILE_STARTING = """
def use():
    tok = arrowtok.load(sys.argv[1])
    assert tok.decode(tok.encode("Hello world")) == "Hello world"

thread = beside(use)
for _ in range(2):
    while thread.is_alive() and "numpy" not in sys.modules:
        thread.join(0.001)
    in_child(use)
thread.join()
"""
WITH_LOCKS_HELD = """
import builtins, functools
from arrowtok.util import forking

class Lazy:
    @functools.cached_property
    def value(self):
        return hold()

def hold():
    if os.getpid() == parent:
        arrived.wait()
        threading.Event().wait()

def locked():
    with lock:
        hold()

forking.Lazy, builtins.hold = Lazy, hold
lock, parent, arrived = forking.Lock(), os.getpid(), threading.Barrier(4)
sys.path.append(sys.argv[2])
uses = [locked, lambda: Lazy().value, lambda: __import__("held").whole]
for use in uses:
    beside(use)
arrived.wait()
in_child(lambda: [use() for use in uses])
os._exit(0)
"""


@pytest.mark.parametrize(
    "program",
    [WHILE_ENCODING, WHILE_STARTING, WITH_LOCKS_HELD],
    ids=["while threads encode", "while a thread starts", "with locks held"],
)
def test_every_child_finishes(program, tmp_path):
    (tmp_path / "held.py").write_text("hold()\nwhole = True\n")
    done = subprocess.run(
        [sys.executable, "-c", START + program, tokenizer_file("gpt2"), tmp_path],
        cwd=ROOT,
        env=os.environ | {"ARROWTOK_PIECE_CACHE_MIB": "0"},  # so that it is renewed all the time
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
