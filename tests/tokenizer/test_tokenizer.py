import copy
import importlib.metadata
import pickle
import shutil
import subprocess
import sys

import pytest

import arrowtok
from arrowtok.errors import InputTypeError
from tests.loaded import ours, prose, small
from tests.support import ROOT


def test_importing_the_package_loads_nothing_heavy():
    script = (
        "import arrowtok, sys; print(*{'numba', 'numpy', 'pyarrow', 'datasets'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).strip() == b""


def test_every_public_name_exists():
    assert all(hasattr(arrowtok, name) and name in dir(arrowtok) for name in arrowtok.__all__)
    assert not hasattr(arrowtok, "nothing")


def test_the_pickle_depends_on_content_alone(tmp_path):
    tok = arrowtok.load(small(tmp_path))
    pickled = pickle.dumps(tok)
    ids = tok.encode([prose(20_000)], n_jobs=2)
    moved = arrowtok.load(shutil.copy(tmp_path / "small.json", tmp_path / "moved.json"))
    assert pickle.dumps(tok) == pickle.dumps(moved) == pickled
    assert len({tok, moved, pickle.loads(pickled), copy.deepcopy(tok), ours("gpt2")}) == 2
    assert pickle.loads(pickled).encode([prose(20_000)]) == ids


def test_it_is_immutable_and_describes_itself():
    tok = ours("gpt2")
    for name in ("vocab_size", "padding_side"):
        with pytest.raises(AttributeError):
            setattr(tok, name, 1)
    assert tok.vocab_size == 50257 and "50,257 ids" in repr(tok)


def test_load_takes_a_tokenizer_and_refuses_what_it_cannot_use():
    assert arrowtok.load(ours("gpt2")) is ours("gpt2")
    with pytest.raises(InputTypeError, match="cannot change"):
        arrowtok.load(ours("gpt2"), pad_token="a")
    with pytest.raises(InputTypeError, match="option 'revison'; did you mean revision"):
        arrowtok.load("gpt2", revison="main")
    with pytest.raises(InputTypeError, match=r"arrowtok\.load"):
        arrowtok.Tokenizer("gpt2")


def test_explain_names_every_stage():
    text = ours("bert-base-uncased").explain()
    for word in (
        "BertNormalizer",
        "WordPiece",
        "TemplateProcessing",
        "decoder",
        "id 101, the text",
    ):
        assert word in text


def test_results_and_errors_have_public_types():
    tok = ours("gpt2")
    assert type(tok.show("a")) is arrowtok.TokenView
    assert type(arrowtok.stats(["a"], tok)) is arrowtok.Stats
    with pytest.raises(arrowtok.RowError):
        tok.encode([b"\xff"])
    assert arrowtok.__version__ == importlib.metadata.version("arrowtok")
