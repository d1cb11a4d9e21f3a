"""The options of encoding with labels, checked. docs/chat.md describes each."""

import dataclasses
import datetime
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, get_args

from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.options import ChatOnlyOptions, Options, Unlabeled
from arrowtok.sources import chat_templates, config
from arrowtok.training.chat import values

_CHAT_ONLY = ChatOnlyOptions.__optional_keys__
_NOT_WITH_LABELS = (
    "pair_column",
    "stride",
    "return_overflowing_tokens",
    "return_token_type_ids",
    "return_special_tokens_mask",
    "return_offsets_mapping",
    "return_word_ids",
)
# Read if they are there, under the names that TRL gives them.
USUAL_COLUMNS = {"tools_column": "tools", "template_kwargs_column": "chat_template_kwargs"}


@dataclasses.dataclass(frozen=True)
class ChatOptions:
    encoding: Options
    chat: bool  # prompts and completions are messages, even where they are text
    named_columns: tuple[tuple[str, str], ...]
    chat_template: str | None  # a template's text or name
    variables: bytes  # JSON
    template_date: str | None
    unlabeled: Unlabeled

    @property
    def columns(self) -> dict[str, str]:
        """Those that must be there, by the option that names each."""
        return dict(self.named_columns)

    def columns_among(self, present: Collection[str]) -> dict[str, str]:
        for option, name in self.named_columns:
            if name not in present:
                other = ", or set prompt_column= and completion_column=" * (
                    option == "messages_column"
                )
                raise InputError(
                    f"there is no column {name!r:.80}; "
                    f"set {option}= to one of {list(present)!r:.400}{other}"
                )
        chosen = self.columns
        usual = {o: n for o, n in USUAL_COLUMNS.items() if n in present and o not in chosen}
        return chosen | usual

    def dated(self) -> "ChatOptions":
        date = self.template_date or datetime.date.today().isoformat()
        return dataclasses.replace(self, template_date=date)


AnyOptions = Options | ChatOptions


def options_of(**keywords: Any) -> AnyOptions:
    """ChatOptions for conversations and for completions, otherwise plain Options."""
    if _CHAT_ONLY.isdisjoint(keywords):
        return Options.of(**keywords)
    own = {name: v for name in _CHAT_ONLY if (v := keywords.pop(name, None)) is not None}
    if type(chat := own.pop("chat", False)) is not bool:
        raise InputTypeError(f"chat={chat!r:.60} is not allowed; it takes True, False")
    if chat or own.keys() & {"messages_column", "prompt_column", "completion_column"}:
        return _chat_options(chat or "messages_column" in own, own, keywords)
    if own:
        raise InputError(f"{min(own)}= applies only to conversations; pass chat=True with it")
    return Options.of(**keywords)


def _chat_options(chat: bool, own: dict[str, Any], keywords: dict[str, Any]) -> ChatOptions:
    encoding = Options.of(**{"column": "messages", "append_eos": True} | keywords)
    for name in _NOT_WITH_LABELS:
        if getattr(encoding, name):
            raise InputError(
                f"{name}= does not apply to conversations or completions; leave it out"
            )
    columns = {option: name for option, name in sorted(own.items()) if option.endswith("_column")}
    for option, name in columns.items():
        if not isinstance(name, str):
            raise InputTypeError(f"{option}={name!r:.60} is not allowed; it takes a str")
    if ("prompt_column" in own) != ("completion_column" in own):
        raise InputError("prompt_column= and completion_column= go together; pass both")
    if "prompt_column" in own and "messages_column" in own:
        raise InputError("pass either messages_column=, or prompt_column= and completion_column=")
    if "prompt_column" not in own:
        columns = {"messages_column": encoding.column} | columns
    if (unlabeled := own.get("unlabeled", "keep")) not in get_args(Unlabeled):
        choices = ", ".join(map(repr, get_args(Unlabeled)))
        raise InputError(f"unlabeled={unlabeled!r:.60} is not allowed; it takes {choices}")
    template, date = _template(own.get("chat_template")), _date(own.get("template_date"))
    return ChatOptions(
        encoding, chat, tuple(columns.items()), template, _variables(own), date, unlabeled
    )


def _template(given: Any) -> str | None:
    if isinstance(given, os.PathLike):
        return chat_templates.read(Path(given))
    if given is not None and not config.is_text(given):
        raise InputTypeError(f"chat_template={given!r:.60} is not a template's text, file or name")
    # Unlike pathlib's, these functions never raise.
    if given and os.path.isfile(path := os.path.expanduser(given)):  # noqa: PTH111, PTH113
        return chat_templates.read(Path(path))
    return given


def _date(given: Any) -> str | None:
    try:
        return given and datetime.date.fromisoformat(str(given)).isoformat()
    except ValueError:
        raise InputError(f"template_date={given!r:.60} is not a date like 2025-01-31") from None


def _variables(own: dict[str, Any]) -> bytes:
    variables = own.get("chat_template_kwargs", {})
    if not isinstance(variables, Mapping):
        raise InputTypeError(
            "chat_template_kwargs takes a dict, such as {'enable_thinking': False}"
        )
    if variables.get("add_generation_prompt"):
        raise InputError("a generation prompt has no place in training data; leave it out")
    shared = {name: own[name] for name in ("tools", "documents") if name in own}
    for name, items in shared.items():
        if not isinstance(items, list | tuple) or not all(isinstance(i, Mapping) for i in items):
            raise InputTypeError(
                f"{name}= takes a list of dicts, which every row gets; "
                f"for each row's own, pass a table and {name}_column=..."
            )
    try:
        return values.to_json({**dict(sorted(variables.items())), **shared})
    except RowError as error:
        raise InputTypeError(f"a variable for the template is {error.problem}") from None
