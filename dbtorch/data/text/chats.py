"""Chat messages, in the form that LLM APIs use, as one text."""

from collections.abc import Mapping
from typing import Any

from dbtorch.errors import DbtorchError


def is_chat(value: Any) -> bool:
    """Whether it is a list of {"role": ..., "content": ...}."""
    listed = isinstance(value, list) and bool(value)
    return listed and all(
        isinstance(one, Mapping) and {"role", "content"} <= one.keys() for one in value
    )


def chat_text(messages: list[Mapping[str, Any]]) -> str:
    """A line `role: content` for each message. A lone message has no role, like a plain text."""
    if len(messages) == 1:
        return _content(messages[0]["content"])
    return "\n".join(f"{one['role']}: {_content(one['content'])}" for one in messages)


def _content(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_content, content))
    text = content.get("text", content) if isinstance(content, Mapping) else content
    if not isinstance(text, str | None):
        raise DbtorchError(f"A message's content must be text, and one has {content!r:.60}.")
    return text or ""
