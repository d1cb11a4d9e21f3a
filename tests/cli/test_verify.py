import sys

import pytest
import tokenizers

from arrowtok.pipeline import verify as verifying
from tests.cli.running import SAMPLE, TEXTS, parquet, refusal, run
from tests.support import tokenizer_file


def verify(*arguments):
    return run("verify", "-t", tokenizer_file("gpt2"), *arguments)


@pytest.fixture
def reference_with_another_token(monkeypatch):
    def changed(source):
        reference = reference_for(source)
        reference.add_tokens(["odd one"])
        return reference

    reference_for = verifying.reference_for
    monkeypatch.setattr(verifying, "reference_for", changed)


@pytest.mark.parametrize("flags", [[], ["--no-special-tokens"], ["--split-special-tokens"]])
def test_agreement(flags):
    extra = parquet(text=[b"a </s> b", None, b""])
    result = verify(SAMPLE, extra, "-t", tokenizer_file("roberta"), *flags)
    assert result.exit_code == 0
    assert result.stdout.startswith(f"The ids are identical: {len(TEXTS) + 3} rows")


def test_a_difference_is_shown_in_context(reference_with_another_token, small_batches):
    source = parquet(text=["the same"] * 80 + ["Hello\n\x1b[2Jodd one out"])
    result = verify(SAMPLE, source)
    assert result.exit_code == 1
    place, text, ours, theirs = result.stdout.splitlines()
    assert place.endswith("'in.parquet', column 'text', row 80, at token 6 (character 10)")
    assert text.endswith(r"'Hello\n\x1b[2J' >>> 'odd one out'")
    assert "'odd'" in ours and "50257 'odd one'" in theirs

    limited = verify(SAMPLE, source, "--limit", len(TEXTS) + 80)
    assert limited.exit_code == 0 and f" {len(TEXTS) + 80} rows" in limited.stdout


def test_saved_truncation_and_padding_are_off():
    saved = tokenizers.Tokenizer.from_file(str(tokenizer_file("gpt2")))
    saved.enable_truncation(4)
    saved.enable_padding(length=4)
    saved.save("saved.json")
    assert verify(SAMPLE, "-t", "saved.json").exit_code == 0


def test_invalid_text_is_an_error_and_not_a_difference():
    assert "column 'text', row 1: " in refusal(verify(parquet(text=[b"a", b"\xff"])))


def test_without_the_reference_the_install_command_is_printed(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "pip install 'arrowtok[verify]'" in refusal(verify(SAMPLE))


def test_another_version_of_the_reference_is_mentioned(monkeypatch):
    monkeypatch.setattr(tokenizers, "__version__", "0.1.0")
    assert "tokenizers 0.1.0 is installed" in verify(SAMPLE).stderr
