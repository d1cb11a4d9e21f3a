"""The stages around the model in tokenizer.json, and how the reference tells what each one is."""

from typing import Any, NamedTuple, get_args

import msgspec

from arrowtok.errors import TokenizerError
from arrowtok.loading import spec

MAX_NESTING = 64  # of Sequences; the reference's JSON reader stops there too


def printable(error: Exception | str) -> str:
    """A library's message may quote the file, so it is cut short and escaped."""
    text = "nested too deeply" if isinstance(error, RecursionError) else str(error)[:300]
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Stage(NamedTuple):
    name: str
    union: Any  # of the components that it may hold
    members: str  # the field in which a Sequence lists its components
    shapes: dict[str, str]  # the fields by which a component is known, tried in this order
    trusts_type: bool = True  # else a shape that fits overrules "type"

    def read(self, value: Any) -> Any:
        if value is None:
            return None
        try:
            return msgspec.convert(self._tagged(value, 0), self.union)
        except msgspec.ValidationError as error:
            raise TokenizerError(f"malformed {self.name}: {printable(error)}") from None

    def _tagged(self, value: Any, depth: int) -> dict[str, Any]:
        """The component with its true "type", which older files leave out."""
        if not isinstance(value, dict):
            raise TokenizerError(f"malformed {self.name}: each component must be a JSON object")
        if depth > MAX_NESTING:
            raise TokenizerError(f"malformed {self.name}: Sequences are nested too deeply")
        known = [kind.__struct_config__.tag for kind in get_args(self.union)]
        tag = value.get("type")
        if tag not in known or not self.trusts_type:
            fitting = (t for t, fields in self.shapes.items() if value.keys() >= {*fields.split()})
            tag = next(fitting, tag)
        if tag is None:
            raise TokenizerError(f"malformed {self.name}: a component has no `type`")
        if tag not in known:
            raise TokenizerError(
                f"{self.name} {tag!r:.80} is not supported; use the `tokenizers` package for it"
            )
        value = value | {"type": tag}
        if tag == "Sequence" and isinstance(members := value.get(self.members), list):
            value[self.members] = [self._tagged(member, depth + 1) for member in members]
        return value


NORMALIZER = Stage(
    "normalizer",
    spec.Normalizer,
    "normalizers",
    {
        "BertNormalizer": "clean_text handle_chinese_chars lowercase",
        "Strip": "strip_left strip_right",
        "Sequence": "normalizers",
        "Precompiled": "precompiled_charsmap",
        "Replace": "pattern content",
        "Prepend": "prepend",
    },
)
PRE_TOKENIZER = Stage("pre_tokenizer", spec.PreTokenizer, "pretokenizers", {})
POST_PROCESSOR = Stage(
    "post_processor",
    spec.PostProcessor,
    "processors",
    {
        "RobertaProcessing": "sep cls trim_offsets add_prefix_space",
        "BertProcessing": "sep cls",
        "TemplateProcessing": "single pair special_tokens",
    },
    trusts_type=False,
)
DECODER = Stage(
    "decoder",
    spec.Decoder,
    "decoders",
    {
        "BPEDecoder": "suffix",
        "WordPiece": "prefix cleanup",
        "CTC": "pad_token word_delimiter_token cleanup",
        "Replace": "pattern content",
        "Strip": "content start stop",
    },
)
