import json
import pickle
import random
from itertools import pairwise, product

import numpy as np
import pytest
import tokenizers
from tokenizers import AddedToken, Regex, models, normalizers
from tokenizers import decoders as d

from arrowtok.engine.decoders import Decoder
from arrowtok.errors import RowError, TokenizerError
from arrowtok.loading.byte_alphabet import ALPHABET
from arrowtok.loading.parsers import tokenizer_json
from tests import support

WORDS = [
    "a", "b", "▁", "▁a", "a▁b", "▁▁", " ", "  x ", "##", "##b", "a</w>", "</w>", ".", "n't", "'s",
    "' ", "do not", "|", "<pad>", "é", "中文", "Ġa", "Ġ中", "\x00", "x" * 14, "y" * 15,
    "▁" + "z" * 15, "w" * 16, "Ã©" * 40, "<0x+A>", "<0x2>", "<0xe2>",
]  # fmt: skip
EDGE_BYTES = b"\x20\x41\x80\x8f\x90\x9f\xa0\xbf\xc0\xc3\xe0\xe2\xed\xf0\xf4\xf5"
VOCABULARY = [*WORDS, *(ALPHABET[b] for b in EDGE_BYTES), *(f"<0x{b:02X}>" for b in EDGE_BYTES)]
UNDO_SPACES = d.Replace("▁", " ")

IN_KERNEL = {
    "none": None,
    "empty": [],
    "byte level": [d.ByteLevel()],
    "byte level, stripped": [d.ByteLevel(), d.Strip(" ", 2, 0)],
    "metaspace": [d.Metaspace()],
    "metaspace, never": [d.Metaspace(prepend_scheme="never")],
    "metaspace, byte level": [d.Metaspace(), d.ByteLevel()],
    "wordpiece": [d.WordPiece()],
    "wordpiece, plain": [d.WordPiece(cleanup=False)],
    "suffix": [d.BPEDecoder()],
    "first and last": [d.BPEDecoder(), d.WordPiece()],
    "byte fallback": [d.ByteFallback()],
    "llama": [UNDO_SPACES, d.ByteFallback(), d.Fuse(), d.Strip(" ", 1, 0)],
    "strip tokens": [d.Strip("▁", 1, 0)],
    "regex": [d.Replace(Regex("[ab]+|▁"), "_")],
    "empty matches": [d.Replace(Regex("a*"), "-"), d.Replace("", "+")],
}
IN_PYTHON = {
    "ctc": [d.CTC()],
    "ctc, plain": [d.CTC(cleanup=False), d.WordPiece()],
    "bytes first": [d.ByteFallback(), d.Metaspace()],
    "bytes, stripped": [d.ByteFallback(), d.Strip(" ", 1, 0), d.Fuse()],
    "empty tokens": [d.Replace("a", ""), d.ByteFallback()],
    "across tokens": [d.Fuse(), d.Replace("ab", "X"), d.BPEDecoder()],
    "after byte level": [d.ByteLevel(), d.Replace(Regex(r"\s+"), " ")],
}


def small(chain):
    vocabulary = {token: id for id, token in enumerate(dict.fromkeys(VOCABULARY))}
    tokenizer = tokenizers.Tokenizer(models.WordLevel(vocabulary, "a"))
    tokenizer.add_special_tokens(["<s>", "<pad>", "<a very long special token>"])
    tokenizer.add_tokens(["new word", "Ġé"])
    if chain is not None:
        tokenizer.decoder = d.Sequence(chain)
    return tokenizer


def ours(reference):
    return Decoder(tokenizer_json.parse(reference.to_str().encode()))


def decode(decoder, rows, skip=False):
    """The rows are a slice of a longer array, whose other ids must not be looked at."""
    ids = np.array([-5, *(id for row in rows for id in row), -5], np.int32)
    data, bounds = decoder.decode(ids, np.cumsum([1, *map(len, rows)]), skip)
    return [data[begin:end].tobytes().decode() for begin, end in pairwise(bounds)]


def random_rows(size, count, longest):
    rng = random.Random(size)
    return [rng.choices(range(size), k=rng.randint(1, longest)) for _ in range(count)]


@pytest.mark.parametrize("name", IN_KERNEL | IN_PYTHON)
@pytest.mark.parametrize("skip", [False, True])
def test_every_decoder_on_random_ids(name, skip):
    reference = small((IN_KERNEL | IN_PYTHON)[name])
    decoder = pickle.loads(pickle.dumps(ours(reference)))
    assert (decoder._table is not None) == (name in IN_KERNEL)
    size, special = reference.get_vocab_size(), {*reference.get_added_tokens_decoder()}
    rows = random_rows(size, 600, 4) + random_rows(size, 100, 150)
    rows = [row for row in rows if not special.issuperset(row)]  # BPEDecoder may panic on nothing
    assert decode(decoder, rows, skip) == reference.decode_batch(rows, skip)
    assert decode(decoder, [[], [reference.token_to_id("<s>")]], True) == ["", ""]
    assert decode(decoder, []) == []


@pytest.mark.parametrize("name", ["byte level", "llama"])
def test_every_short_string_of_awkward_bytes_is_repaired_alike(name):
    reference = small(IN_KERNEL[name])
    spelled = [ALPHABET[b] if name == "byte level" else f"<0x{b:02X}>" for b in EDGE_BYTES]
    ids = [reference.token_to_id(token) for token in spelled]
    rows = [[*row] for length in (1, 2, 3, 4) for row in product(ids, repeat=length)]
    rows += [[0] * shift + row for shift in range(60, 66) for row in rows[:4368:7]]
    assert decode(ours(reference), rows) == reference.decode_batch(rows)


@pytest.mark.parametrize("chain", [[d.Strip(" ", 1, 2)], [d.Fuse(), d.Strip(" ", 1, 2)]])
def test_strip_takes_from_both_ends(chain):
    reference = small(chain)
    padded, space = reference.token_to_id("  x "), reference.token_to_id(" ")
    assert decode(ours(reference), [[padded] * 2]) == [reference.decode([padded] * 2)]
    assert decode(ours(reference), [[space]]) == [""]  # the reference panics


def test_a_normalized_added_token_decodes_as_normalized():
    reference = small(IN_KERNEL["metaspace"])
    reference.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Lowercase()])
    reference.add_tokens([AddedToken("UP"), AddedToken("<E>", special=True, normalized=True)])
    rows = [[0, reference.token_to_id("UP"), reference.token_to_id("<E>")]]
    assert decode(ours(reference), rows, True) == reference.decode_batch(rows) == ["a up <e>"]


@pytest.mark.parametrize("decoder", [d.Fuse(), d.CTC()])
@pytest.mark.parametrize("id", [-1, -100, 1, 3, 4, 2**31 - 1, -(2**31)])
@pytest.mark.parametrize("position", [0, 3, 6])
def test_an_id_outside_the_vocabulary_names_its_row(decoder, id, position):
    reference = tokenizers.Tokenizer(models.WordLevel({"a": 0, "b": 2}, "a"))
    reference.decoder = decoder
    row = [0] * 6
    row.insert(position, id)
    with pytest.raises(RowError, match=f"row 2: id {id} is not in the vocabulary"):
        decode(ours(reference), [[0], [], row, [9]], skip=True)


@pytest.mark.parametrize("token", ["a", "<s>", "Ã©" * 40, ALPHABET[0x80]])
@pytest.mark.parametrize("count", [3, 50_000])
def test_the_buffer_grows_as_needed_and_pins_little(token, count):
    reference = small(IN_KERNEL["byte level"])
    ids = np.full(count, reference.token_to_id(token), np.int32)
    data, _ = ours(reference).decode(ids, np.array([0, 1, count]), True)
    assert data.tobytes().decode() == reference.decode(ids.tolist())
    owner = data
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    assert len(owner) <= 1.25 * len(data)


def test_an_unknown_decoder_stops_only_decoding():
    file = json.loads(small(None).to_str()) | {"decoder": {"type": "Morse"}}
    spec = tokenizer_json.parse(json.dumps(file).encode())
    with pytest.raises(TokenizerError, match="decoder 'Morse' is not supported"):
        Decoder(spec)


@pytest.mark.parametrize("name", support.BYTE_LEVEL + support.OTHER_FAMILIES)
def test_real_tokenizers(name):
    reference = support.reference(name)
    decoder = Decoder(tokenizer_json.parse(support.tokenizer_file(name).read_bytes()))
    assert decoder._table is not None
    size = reference.get_vocab_size()
    texts = ["Hello, world! I don't know.", " naïve 東京 🧿\n\tx  y", "नमस्ते दुनिया, привет", ""]
    rows = support.reference_ids(reference, texts)
    rows += [row[:end] for row in rows for end in range(len(row))]
    rows += [[*range(size)], [*reference.get_added_tokens_decoder()]]
    rows += random_rows(size, 300, 9) + random_rows(400, 300, 9)
    for skip in (False, True):
        assert decode(decoder, rows, skip) == reference.decode_batch(rows, skip)
