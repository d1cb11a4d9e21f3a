"""Reads the Unicode tables of the reference's normalizers off its behaviour, for every code point.

Its tables are of several ages, and none is Python's. Run this when the reference changes:

    python scripts/probe_normalizers.py
"""

import functools
import itertools

import numpy as np
from tokenizers import normalizers

from arrowtok.engine.unicode.normalization import DATA
from arrowtok.engine.unicode.sets import CODE_POINTS
from arrowtok.kernels.normalize import graphemes

CHARACTERS = [chr(code) for code in range(CODE_POINTS) if not 0xD800 <= code < 0xE000]
NFC, NFD = normalizers.NFC(), normalizers.NFD()


def normalize_each(normalizer, template="{}", separator="|"):
    """Normalizes the template with each character in it, in batches."""
    found = {separator: normalizer.normalize_str(template.replace("{}", separator))}
    others = [character for character in CHARACTERS if character != separator]
    for start in range(0, len(others), 4096):
        batch = others[start : start + 4096]
        text = separator.join(template.replace("{}", character) for character in batch)
        results = normalizer.normalize_str(text).split(separator)
        if len(results) != len(batch):  # something became the separator
            results = [normalizer.normalize_str(template.replace("{}", c)) for c in batch]
        found.update(zip(batch, results, strict=True))
    return found


def find_changes(normalizer):
    return {old: new for old, new in sorted(normalize_each(normalizer).items()) if new != old}


def bert_step(step):
    steps = "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"
    return find_changes(normalizers.BertNormalizer(**{name: name == step for name in steps}))


def combining_ranks(decompositions):
    """Finds the combining classes, renumbered from 1: only their order shows, and matters."""

    def swapped(first, second):
        return NFD.normalize_str(first + second) != first + second

    # U+0345 has the highest class and U+0334 the lowest, so any mark moves past one of them.
    between = normalize_each(NFD, "\u0345{}\u0334")
    marks = [c for c in CHARACTERS if c not in decompositions and between[c][0] != "\u0345"]
    order = functools.cmp_to_key(lambda a, b: swapped(a, b) - swapped(b, a))
    ranks = np.zeros(CODE_POINTS, np.uint8)
    for rank, (_, group) in enumerate(itertools.groupby(sorted(marks, key=order), order), 1):
        ranks[[ord(mark) for mark in group]] = rank
    return ranks


def compositions(decompositions):
    """Finds rows of first characters, second characters, and what each pair composes to."""
    triples = [
        (ord(NFC.normalize_str(parts[:-1])), ord(parts[-1]), ord(composite))
        for composite, parts in decompositions.items()
        if NFC.normalize_str(parts) == composite
    ]
    return np.array(sorted(triples), np.int32).T


def every_lead_byte_to_x():
    """Builds a Precompiled that writes an x for each short grapheme, or else each character."""
    units = np.zeros(768, "<u4")
    units[0] = 256 << 10
    for byte in range(1, 256):
        units[256 ^ byte] = (256 ^ byte ^ 512) << 10 | 1 << 8 | byte
    units[512] = 1 << 31
    return normalizers.Precompiled(units.nbytes.to_bytes(4, "little") + units.tobytes() + b"x\0")


def grapheme_classes():
    counter = every_lead_byte_to_x()

    def with_length(count, template):
        return {
            c for c, out in normalize_each(counter, template, "\0").items() if len(out) == count
        }

    # A joint shows when it makes a short grapheme, or when it makes a short one long. The acute
    # accent and the number sign (U+0600) pad a neighbour to a short grapheme of two characters.
    attaches, prepends = with_length(1, "a{}"), with_length(1, "{}a")

    def joining_after(jamo):
        return with_length(3, "\u0600" + jamo + "{}") - attaches

    def joining_before(jamo):
        return with_length(3, "{}" + jamo + "\u0301") - prepends

    lead, vowel, trail = "\u1100\u1161\u11a8"
    after_lead, after_vowel = joining_after(lead), joining_after(vowel)
    members = {
        graphemes.ATTACHES: attaches,
        graphemes.PREPENDS: prepends,
        graphemes.CONTROL: with_length(2, "{}\u0301\u0301"),
        graphemes.PICTOGRAPH: with_length(3, "©\u200d{}") - attaches,
        graphemes.EXTENDS_PICTOGRAPH: with_length(5, "©{}\u200d©\u0301") & attaches,
        graphemes.CONSONANT: with_length(4, "{}\u094dक\u0301"),
        graphemes.LINKER: with_length(4, "क{}क\u0301") & attaches,
        graphemes.EXTENDS_CONSONANT: with_length(5, "क\u094d{}क\u0301") & attaches,
        graphemes.SYLLABLE: after_lead - after_vowel,
        graphemes.VOWEL: after_lead & after_vowel,
        graphemes.TRAIL: after_vowel - after_lead,
        graphemes.SYLLABLE << graphemes.TAKES: joining_before(lead),
        graphemes.VOWEL << graphemes.TAKES: joining_before(vowel),
        graphemes.TRAIL << graphemes.TAKES: joining_before(trail),
    }
    classes = np.zeros(CODE_POINTS, np.uint16)
    for bit, characters in members.items():
        classes[[ord(character) for character in characters]] |= bit
    return classes


def delta_encode(characters):
    """Stores code points as differences, which compress far better."""
    return np.diff(np.array([ord(character) for character in characters], np.int32), prepend=0)


def main():
    decompositions = find_changes(NFD)
    mappings = {
        "canonical": decompositions,
        "compatible": find_changes(normalizers.NFKD()),
        "lowercase": find_changes(normalizers.Lowercase()),
        "strip_accents": find_changes(normalizers.StripAccents()),
        "nmt": find_changes(normalizers.Nmt()),
        "bert_clean": bert_step("clean_text"),
        "bert_chinese": bert_step("handle_chinese_chars"),
        "bert_marks": {old: new for old, new in bert_step("strip_accents").items() if not new},
    }
    arrays = {
        "ranks": combining_ranks(decompositions),
        "compositions": np.diff(compositions(decompositions), prepend=0).astype(np.int32),
        "graphemes": grapheme_classes(),
    }
    for name, mapping in mappings.items():
        arrays[f"{name}_old"] = delta_encode(mapping).astype(np.int32)
        arrays[f"{name}_lengths"] = np.array([len(new) for new in mapping.values()], np.uint8)
        # A character that stays within its own replacement is written as NUL, to compress.
        text = "".join(new.replace(old, "\0") for old, new in mapping.items())
        arrays[f"{name}_new"] = np.frombuffer(text.encode(), np.uint8)
    np.savez_compressed(DATA, **arrays)


if __name__ == "__main__":
    main()
