import pytest

import arrowtok
from tests import support

pytestmark = pytest.mark.torch


def test_tensors_of_pytorch():
    import torch
    import transformers

    name = support.HUB["bert-base-uncased"]
    ours, theirs = arrowtok.load(name), transformers.AutoTokenizer.from_pretrained(name)
    options = {"padding": True, "return_tensors": "pt", "return_offsets_mapping": True}
    rows = [{"input_ids": torch.tensor([5, 6][:n]), "score": 0.5} for n in (1, 2)]
    for use in lambda tok: tok(["a", "b c"], **options).to("cpu"), lambda tok: tok.pad(rows):
        torch.testing.assert_close(dict(use(ours)), dict(use(theirs)))
    assert ours.decode(ours.encode("a b", return_tensors="pt")[0]) == "[CLS] a b [SEP]"
    with pytest.raises(arrowtok.InputError, match="padding=True"):
        ours(["a", "b c"], return_tensors="pt")
