"""The columns that a tokenizer's model takes: `model_input_names` in `transformers`."""

from arrowtok.engine.engine import Engine
from arrowtok.loading import Source, classes
from arrowtok.loading.tokenizer_metadata import TokenizerMetadata

# The model types and tokenizer classes for which `transformers` 5 returns token_type_ids.
_WITH_TOKEN_TYPES = {
    "align", "bark", "bert", "blip", "bros", "canine", "chineseclip", "convbert", "deberta",
    "debertav2", "dpr", "dprcontextencoder", "dprquestionencoder", "electra", "ernie", "flava",
    "fnet", "git", "groundingdino", "layoutlm", "layoutlmv2", "lxmert", "markuplm", "megatronbert",
    "mmgroundingdino", "mobilebert", "nezha", "nomicbert", "qdqbert", "realm", "retribert",
    "squeezebert", "tapas", "tvp", "vilt", "visualbert",
}  # fmt: skip


def input_names(source: Source, engine: Engine) -> tuple[str, ...]:
    """Returns the input names from the config, or else by the tokenizer's class.

    With no config, a WordPiece tokenizer is taken for BERT's.
    """
    config = TokenizerMetadata.from_bytes(source.chat)
    family = classes.family(config.family)
    is_typed = family in _WITH_TOKEN_TYPES if family else engine.stages()[-1][1] == "WordPiece"
    types = ["token_type_ids"] if is_typed else []
    return tuple(config.input_names or ["input_ids", *types, "attention_mask"])
