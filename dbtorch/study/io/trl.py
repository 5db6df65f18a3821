"""Chosen and rejected responses, in the two formats that TRL's trainers take."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from dbtorch.data.text.chats import Chat, message_text
from dbtorch.data.text.prompts import Parts, as_messages, is_answer, split_prompt, whole_prompt
from dbtorch.errors import warn


class JudgedPair(NamedTuple):
    prompt: Parts
    first: str | Chat
    second: str | Chat
    outcome: float  # `first`'s share of the win
    tools: Any = None  # those that the responses could call


def trl_table(pairs: Iterable[JudgedPair], conversational: bool) -> pd.DataFrame:
    """A row for each pair that prefers one response to another. A warning counts the others."""
    pairs, rows = list(pairs), []
    left_out = {"they are ties": 0, "their two responses are the same": 0}
    for pair in pairs:
        row = trl_row(pair, conversational)
        if abs(pair.outcome - 0.5) < 1e-9:
            left_out["they are ties"] += 1
        elif row["chosen"] == row["rejected"]:
            left_out["their two responses are the same"] += 1
        else:
            rows.append(row)
    for reason, count in left_out.items():
        if count:
            warn(f"Left out {count:,} of {len(pairs):,} answered duels, since {reason}.")
    # Without the column, TRL takes what the two responses begin with as the prompt.
    columns = ["prompt"] * any(row["prompt"] for row in rows) + ["chosen", "rejected"]
    columns += ["tools"] * any(row["tools"] for row in rows)
    for row in rows:
        row["prompt"] = row["prompt"] or (as_messages("", "user") if conversational else "")
    return pd.DataFrame(rows, columns=columns, dtype=object)


def trl_row(pair: JudgedPair, conversational: bool) -> dict[str, Any]:
    """`prompt` and `tools`, which may be None, and `chosen` and `rejected`."""
    sides = (pair.first, pair.second) if pair.outcome > 0.5 else (pair.second, pair.first)
    parts, *responses = split_prompt(pair.prompt, *sides)
    prompt = whole_prompt(parts, roles=conversational)
    chosen: str | Chat
    rejected: str | Chat
    if conversational:
        prompt = prompt and as_messages(prompt, "user")
        chosen, rejected = (as_messages(response, "assistant") for response in responses)
    else:
        prompt = prompt and _prompt_text(as_messages(prompt, "user"))
        chosen, rejected = (_response_text(as_messages(one, "assistant")) for one in responses)
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected, "tools": pair.tools}


def _prompt_text(chat: Chat) -> str:
    if len(chat) == 1 and chat[0]["role"] == "user":
        return message_text(chat[0])
    # TRL puts nothing between a prompt and a response, which goes on with any turn that is open.
    return _transcript(chat) + ("" if is_answer(chat[-1]) else "\nassistant: ")


def _response_text(chat: Chat) -> str:
    text = _transcript(chat)
    return text.removeprefix(f"{chat[0]['role']}: ") if is_answer(chat[0]) else text


def _transcript(chat: Chat) -> str:
    return "\n".join(f"{message['role']}: {message_text(message)}" for message in chat)
