"""A prompt that comes in several parts, such as `system`, `instruction` and `input`."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from dbtorch.core.names import keyword
from dbtorch.data.text.chats import Chat, is_chat, message_text

# By column. A part is a text, a chat, or None for a blank.
Parts = Mapping[str, Any]

_SYSTEM = ("system", "system_prompt", "system_message", "system_instruction", "developer")
_EARLIER = ("history", "chat_history", "messages", "conversation", "conversations", "dialogue")
_BACKGROUND = ("context", "background", "passage", "document", "article", "post")
_REQUEST = (
    *("prompt", "question", "query", "instruction", "instructions", "problem"),
    *("user_prompt", "user_message", "user_input", "prompt_text"),
)
_INPUT = ("input", "inputs", "input_text")
# In the order in which a model reads them.
PART_COLUMNS = (*_SYSTEM, *_EARLIER, *_BACKGROUND, *_REQUEST, *_INPUT)

_PLACES = {keyword(name): place for place, name in enumerate(PART_COLUMNS)}
_MAIN = [keyword(name) for name in (*_REQUEST, *_INPUT, "text", *_EARLIER, *_BACKGROUND)]
_SYSTEM_ROLES = ("system", "developer")
_ANSWERING_ROLES = ("assistant", "gpt", "model", "bot")
_BETWEEN = "\n\n"


def is_part(column: str) -> bool:
    return keyword(column) in _PLACES


def main_part(columns: Iterable[str]) -> str | None:
    """The column that holds the request itself, if its name says so."""
    named = [column for column in columns if keyword(column) in _MAIN]
    return min(named, key=lambda column: _MAIN.index(keyword(column)), default=None)


def whole_prompt(parts: Parts, roles: bool = True) -> str | Chat | None:
    """The parts as one text, with a blank line between them, or None if there are none.

    It is a chat if a part is one or, with `roles`, if a part is the system's.
    """
    given = _in_order(parts)
    if not any(is_chat(part) or (roles and _is_system(name)) for name, part in given.items()):
        return _BETWEEN.join(given.values()) if given else None
    chat: Chat = []
    last_role = None  # of the part before, if that was a text
    for name, part in given.items():
        role = None if is_chat(part) else "system" if _is_system(name) else "user"
        if role is None:
            chat += part
        elif role == last_role:
            chat[-1] = {"role": role, "content": chat[-1]["content"] + _BETWEEN + part}
        else:
            chat.append({"role": role, "content": part})
        last_role = role
    return chat


def _in_order(parts: Parts) -> dict[str, Any]:
    """Those that aren't blank, each once. Parts with names of the user's own come last."""
    given: dict[str, Any] = {}
    for name in sorted(parts, key=lambda name: _PLACES.get(keyword(name), len(_PLACES))):
        if parts[name] and parts[name] not in given.values():
            given[name] = parts[name]
    return given


def _is_system(column: str) -> bool:
    return _PLACES.get(keyword(column), len(_PLACES)) < len(_SYSTEM)


def as_part(cell: Any) -> str | Chat | None:
    """A cell as a text or a chat. A list of [request, reply] pairs is a chat."""
    if cell is None or isinstance(cell, str) or is_chat(cell):
        return cell
    if isinstance(cell, list):
        if _are_texts(cell):
            return _BETWEEN.join(cell) or None
        if all(isinstance(pair, list) and len(pair) == 2 and _are_texts(pair) for pair in cell):
            return [
                {"role": role, "content": text}
                for pair in cell
                for role, text in zip(("user", "assistant"), pair, strict=True)
            ]
    return json.dumps(cell, ensure_ascii=False)


def _are_texts(cells: list[Any]) -> bool:
    return all(isinstance(cell, str) for cell in cells)


def split_prompt(parts: Parts, first: Any, second: Any) -> tuple[dict[str, Any], Any, Any]:
    """Move the turns that two whole conversations begin with into the prompt's main part.

    A part that those turns repeat becomes None.
    """
    count = _shared_turns(first, second)
    if not count:
        return dict(parts), first, second
    shared = [{**other, **one} for one, other in zip(first[:count], second, strict=False)]
    texts = [message_text(turn) for turn in shared]

    def is_repeated(part: Any) -> bool:
        own = map(message_text, part) if is_chat(part) else [part or ""]
        return all(any(piece.strip() in text for text in texts) for piece in own)

    rest = {name: None if is_repeated(part) else part for name, part in parts.items()}
    main = main_part(rest) or "prompt"
    before = as_messages(rest.get(main) or [], "user")
    return rest | {main: before + shared}, first[count:], second[count:]


def _shared_turns(first: Any, second: Any) -> int:
    """How many leading turns are a prompt: one that ends by asking, and leaves each a reply."""
    if not (is_chat(first) and is_chat(second)) or is_answer(first[0]):
        return 0
    count = 0
    for place, (one, other) in enumerate(zip(first[:-1], second[:-1], strict=False), 1):
        if (one["role"], message_text(one)) != (other["role"], message_text(other)):
            break
        if not is_answer(one) and one["role"] not in _SYSTEM_ROLES:
            count = place
    return count


def is_answer(message: Mapping[str, Any]) -> bool:
    return str(message["role"]).lower() in _ANSWERING_ROLES


def as_messages(value: str | Chat, role: str) -> Chat:
    """A chat as it is, and a text as one message from `role`."""
    return [{"role": role, "content": value}] if isinstance(value, str) else value
