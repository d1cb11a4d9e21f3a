"""Other libraries on tiny random models. Only the import differs between the two runs of each."""

import functools

import datasets
import pytest

import arrowtok
from tests import support
from tests.integrations.transformers.comparing import described, our_calls
from tests.loaded import WORDS, prose, small

pytestmark = [pytest.mark.torch, pytest.mark.usefixtures("forced")]
ROWS = [
    {"text": prose(3 + n, n).replace("\n", " "), "other": prose(2 + n % 3, 2 * n), "label": n % 2}
    for n in range(12)
]
BERT = support.HUB["bert-base-uncased"]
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
        overflow = {"return_overflowing_tokens": True, "return_offsets_mapping": True, "stride": 4}
        out = tok(
            batch["other"],
            batch["text"],
            truncation="only_second",
            max_length=32,
            padding="max_length",
            **overflow,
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
    for library in transformers, arrowtok:
        transformers.set_seed(0)
        prepare, kind, collator = task(
            tok := library.AutoTokenizer.from_pretrained(name), transformers
        )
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
    assert saved("a b") == tok("a b") and isinstance(tok, type(saved)) and our_calls(tok)


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    """Hashing a real tokenizer, and the logits of its vocabulary, would take most of the time."""
    import transformers

    if support.THOROUGH:
        return support.HUB["smollm2"]
    folder = tmp_path_factory.mktemp("chat")
    decoder = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    tok = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(small(folder, decoder=decoder)), eos_token="</s>", pad_token="<pad>"
    )
    tok.chat_template = (
        "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}"
        "{% if add_generation_prompt %}<s>assistant:{% endif %}"
    )
    tok.save_pretrained(folder)
    return folder


def with_both(name, use):
    """What `use` gives with the tokenizer of transformers, which it must give with ours."""
    import transformers

    results = []
    for library in transformers, arrowtok:
        transformers.set_seed(0)
        results.append(use(tok := library.AutoTokenizer.from_pretrained(name)))
    assert described(results[0]) == described(results[1]) and our_calls(tok)
    return results[0]


def llama(tok, kind="LlamaForCausalLM", **more):
    import transformers

    ids = {f"{role}_token_id": getattr(tok, f"{role}_token_id") for role in ("bos", "eos", "pad")}
    return getattr(transformers, kind)(
        transformers.LlamaConfig(vocab_size=len(tok), **SIZES, **ids, **more)
    )


@pytest.mark.parametrize("is_chat", [False, True])
@pytest.mark.parametrize("method", ["SFT", "DPO", "Reward"])
def test_the_trainers_of_trl(method, is_chat, chat_model, tmp_path):
    trl = pytest.importorskip("trl")

    def said(role, text):
        return [{"role": role, "content": text}] if is_chat else text

    def row(text, other, label):
        prompt, answer = said("user", text), said("assistant", f" {other}")
        if method == "SFT":
            return {"messages" if is_chat else "text": prompt + answer}
        return {"prompt": prompt, "chosen": answer, "rejected": said("assistant", f" No {label}.")}

    def train(tok):
        is_reward = method == "Reward"
        model = (
            llama(tok, "LlamaForSequenceClassification", num_labels=1) if is_reward else llama(tok)
        )
        steps = {"max_steps": 2, "per_device_train_batch_size": 2, "logging_steps": 1}
        quiet = {"report_to": [], "use_cpu": True, "bf16": False, "save_strategy": "no"}
        trainer = getattr(trl, f"{method}Trainer")(
            model,
            **({"ref_model": llama(tok)} if method == "DPO" else {}),
            args=getattr(trl, f"{method}Config")(str(tmp_path), **steps, **quiet),
            train_dataset=datasets.Dataset.from_list([row(**each) for each in ROWS[:4]]),
            processing_class=tok,
        )
        trainer.train()
        losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
        return losses, trainer.train_dataset.to_list()

    assert len(set(with_both(chat_model, train)[0])) == 2


def test_generation(chat_model):
    import transformers

    def generate(tok):
        tok.padding_side, model = "left", llama(tok).eval()
        # Stop strings cannot match a part of a character, and a random model would write some.
        letters = set(tok.convert_tokens_to_ids(list("abcdefgh")))
        model.generation_config.suppress_tokens = [i for i in range(len(tok)) if i not in letters]
        prompts, settings = ["Once upon", "A"], {"max_new_tokens": 6, "do_sample": False}
        inputs = tok(prompts, padding=True, return_tensors="pt")
        free = model.generate(**inputs, **settings)
        stops = tok.batch_decode(free[:, -4:-3])
        stopped = model.generate(**inputs, **settings, stop_strings=stops, tokenizer=tok)
        assert stopped.shape[1] < free.shape[1]
        pipeline = transformers.pipeline("text-generation", model, tokenizer=tok)
        chat = [{"role": "user", "content": "Hi"}]
        texts = pipeline(prompts, batch_size=2, **settings), pipeline(chat, **settings)
        return tok.batch_decode(stopped), texts

    with_both(chat_model, generate)


def test_the_ner_pipeline():
    import transformers

    def recognize(tok):
        config = transformers.BertConfig(vocab_size=len(tok), **SIZES)
        model = transformers.BertForTokenClassification(config).eval()
        pipeline = transformers.pipeline("ner", model, tokenizer=tok, aggregation_strategy="first")
        return pipeline(["Wolfgang lives in Tōkyō.", "漢 and 🙂 do not."])

    assert all(with_both(BERT, recognize))


def test_sentence_transformers(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    import transformers

    tok = transformers.AutoTokenizer.from_pretrained(BERT)
    tok.save_pretrained(tmp_path / "bert")
    config = transformers.BertConfig(vocab_size=len(tok), **SIZES)
    transformers.BertModel(config).save_pretrained(tmp_path / "bert")
    model, texts = library.SentenceTransformer(str(tmp_path / "bert")), [r["text"] for r in ROWS]
    expected = model.encode(texts)
    arrowtok.accelerate(model.tokenizer)
    assert (model.encode(texts) == expected).all() and our_calls(model.tokenizer)
    model.save(str(tmp_path / "saved"), create_model_card=False)
    assert (library.SentenceTransformer(str(tmp_path / "saved")).encode(texts) == expected).all()


def test_workers_of_a_data_loader():
    import torch

    def batches(tok):
        collate = functools.partial(tok, padding=True, return_tensors="pt")
        texts = [row["text"] for row in ROWS]
        loader = torch.utils.data.DataLoader(texts, 4, collate_fn=collate, num_workers=2)
        found = [collate(texts), *loader]
        return [(described(batch.to("cpu")), batch.word_ids(1)) for batch in found]

    assert len(with_both(BERT, batches)) == 4
