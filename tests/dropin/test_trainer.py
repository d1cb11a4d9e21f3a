"""Trainer on tiny random models. Only the tokenizer differs between the two runs of each task."""

import datasets
import pytest

import arrowtok
from tests import support
from tests.loaded import WORDS, prose

pytestmark = pytest.mark.torch
ROWS = [
    {"text": prose(3 + n, n).replace("\n", " "), "other": prose(2 + n % 3, 2 * n), "label": n % 2}
    for n in range(12)
]
SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}


def classification(tok, transformers):
    def prepare(batch):
        return tok(batch["text"], batch["other"], truncation=True) | {"labels": batch["label"]}

    return prepare, transformers.BertForSequenceClassification, None


def ner(tok, transformers):
    def prepare(batch):
        words = [[word for word in WORDS[: 2 + len(text) % 9] if word] for text in batch["text"]]
        out = tok(words, is_split_into_words=True, truncation=True, max_length=16)
        out["labels"] = [
            [-100 if word is None else word % 2 for word in out.word_ids(batch_index=row)]
            for row in range(len(words))
        ]
        return out

    return (
        prepare,
        transformers.BertForTokenClassification,
        transformers.DataCollatorForTokenClassification(tok),
    )


def qa(tok, transformers):
    def prepare(batch):
        windows = {"return_overflowing_tokens": True, "return_offsets_mapping": True, "stride": 4}
        out = tok(
            batch["other"],
            batch["text"],
            truncation="only_second",
            max_length=32,
            padding="max_length",
            **windows,
        )
        out.pop("overflow_to_sample_mapping")
        out["start_positions"], out["end_positions"] = [], []
        for row, offsets in enumerate(out.pop("offset_mapping")):
            inside = [
                i for i, own in enumerate(out.sequence_ids(row)) if own == 1 and offsets[i][0] < 9
            ]
            nowhere = out["input_ids"][row].index(tok.cls_token_id)
            out["start_positions"].append(min(inside, default=nowhere))
            out["end_positions"].append(max(inside, default=nowhere))
        return out

    return prepare, transformers.BertForQuestionAnswering, transformers.default_data_collator


def summarization(tok, transformers):
    def prepare(batch):
        out = tok(batch["text"], max_length=16, truncation=True)
        out["labels"] = tok(text_target=batch["other"], max_length=8, truncation=True)["input_ids"]
        return out

    return (
        prepare,
        transformers.T5ForConditionalGeneration,
        transformers.DataCollatorForSeq2Seq(tok),
    )


def masked(tok, transformers):
    collator = transformers.DataCollatorForLanguageModeling(tok, mlm_probability=0.4)
    return lambda batch: tok(batch["text"]), transformers.BertForMaskedLM, collator


@pytest.mark.parametrize("task", [classification, ner, qa, summarization, masked])
def test_the_losses_are_those_with_auto_tokenizer(task, tmp_path):
    import transformers

    name, losses = support.HUB["t5-base" if task is summarization else "bert-base-uncased"], []
    for load in transformers.AutoTokenizer.from_pretrained, arrowtok.load:
        transformers.set_seed(0)
        prepare, kind, collator = task(tok := load(name), transformers)
        data = datasets.Dataset.from_list(ROWS).map(
            prepare, batched=True, remove_columns=list(ROWS[0])
        )
        sizes = {"d_model": 16, "d_ff": 16, "num_layers": 1, "decoder_start_token_id": 0}
        config = kind.config_class(
            vocab_size=len(tok), **(sizes if task is summarization else SIZES)
        )
        steps = {"max_steps": 4, "per_device_train_batch_size": 4, "logging_steps": 1}
        arguments = transformers.TrainingArguments(tmp_path, report_to=[], use_cpu=True, **steps)
        trainer = transformers.Trainer(
            kind(config), arguments, collator, data, processing_class=tok
        )
        trainer.train()
        losses.append([entry["loss"] for entry in trainer.state.log_history if "loss" in entry])
    assert losses[0] == losses[1] and len(set(losses[0])) == 4
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path / "checkpoint-4")
    assert saved("a b")["input_ids"] == tok.encode("a b")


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
