"""Conversations in the chat format: a JSON object a line, with a list of messages."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..options import listing, suggestion, with_checked_options
from .files import Location, Record, bad_line, find_files, json_lines, reading_bar, with_notes

SILENT_ROLES = ("system", "developer", "tool", "function")
# The kinds of part that hold text, and the field that holds it.
TEXT_PARTS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
CALL_PARTS = ("tool_use", "server_tool_use")
MESSAGE_FIELDS = {"role", "content", "refusal", "tool_calls", "function_call"}


@with_checked_options
def read_chats(path: Location, *, messages: str = "messages") -> pd.DataFrame:
    """Read conversations in OpenAI's or Anthropic's chat format, one to a line of JSON, into one row a turn.

    A turn is a user's message and all that answers it. So tool calls and their results are not turns of their own.

    Parameters
    ----------
    path : str or Path
        A file, or a folder whose ``.jsonl`` files are all read, at any depth.
    messages : str, default "messages"
        The field that holds a line's list of messages.

    Returns
    -------
    DataFrame
        ``conv`` numbers the conversations from 0, and ``turn`` counts from 1 in each. ``prompt`` is the user's text.
        ``reply`` is the assistant's, with a blank line between its pieces, and ``n_tool_calls`` counts its calls.
        ``file`` is the file's name within the folder.

        The line's own fields follow, unchanged. One whose name is taken gets the prefix ``line_``. A message's
        further fields get the prefix ``prompt_`` or ``reply_``, and the last of a turn's replies to have one gives it.

    Raises
    ------
    ValueError
        If a line is not a conversation. The message gives the file and the line's number.

    Notes
    -----
    A turn with no text from the assistant has a missing ``reply``, so a score made from it is missing too, and is
    counted as unscored. A refusal is a reply. System messages, reasoning, images and tools' results are not kept.

    What the assistant says before the first prompt is left out, and so is a conversation with no prompt. A warning
    and ``attrs["notes"]`` say so.

    Examples
    --------
    >>> import json, pathlib
    >>> import statsmodels_autocorr as sma
    >>> chat = [{"role": "user", "content": "Sure?"}, {"role": "assistant", "content": "Yes.", "score": 4}]
    >>> _ = pathlib.Path("chats.jsonl").write_text(json.dumps({"model": "base", "messages": chat}))
    >>> sma.read_chats("chats.jsonl")
       conv  turn prompt reply  n_tool_calls         file  reply_score model
    0     0     1  Sure?  Yes.             0  chats.jsonl            4  base
    """
    files = find_files(path, "*.jsonl")
    turns, lines, names, lengths, unprompted = Turns(), [], [], [], []
    with reading_bar(files) as bar:
        for file, name in files.items():
            for number, line in json_lines(file, bar):
                if messages not in line:
                    hint = suggestion(messages, line) or " Name the field that holds them with messages=."
                    raise bad_line(file, number, f"there is no list of messages in {messages!r}.{hint}")
                if not isinstance(chat := line.pop(messages), list):
                    found = json.dumps(chat)
                    raise bad_line(file, number, f"there is no list of messages in {messages!r}, but {found:.40}.")
                try:
                    lengths.append(turns.add(chat))
                except ValueError as error:
                    raise bad_line(file, number, str(error)) from None
                if not lengths[-1]:
                    unprompted.append(f"{name} line {number}")
                lines.append(line)
                names.append(name)
    if not turns.prompts:
        raise ValueError(f"{path} holds no message from a user.")

    notes = []
    if unprompted:
        notes.append(f"Conversations with no message from a user are left out: {listing(unprompted, 3)}.")
    if turns.n_openings:
        notes.append(f"Assistant messages before the first prompt are left out ({turns.n_openings:,}).")
    return with_notes(_frame(turns, lines, names, lengths), notes)


@dataclass
class Turns:
    """The turns read so far, as columns."""

    prompts: list[str | None] = field(default_factory=list)
    replies: list[str | None] = field(default_factory=list)
    n_tool_calls: list[int] = field(default_factory=list)
    further: defaultdict[str, dict[int, object]] = field(default_factory=lambda: defaultdict(dict))  # by name and row
    n_openings: int = 0

    def add(self, chat: list[Record]) -> int:
        """Add a conversation's turns, and return their number."""
        prompts, replies, n_turns = self.prompts, self.replies, 0
        for message in chat:
            try:
                role, text = message["role"], message.get("content")
            except (KeyError, TypeError):
                raise ValueError(f"a message must be an object with a 'role', unlike {message!r:.60}.") from None
            is_plain = isinstance(text, str) and len(message) == 2
            if role == "user":
                if not is_plain:
                    text = _text(message)
                    if not text and "tool_result" in _kinds(message):
                        continue  # Anthropic's format sends a tool's result in the user's name
                    self._keep_further(message, "prompt", len(prompts))
                prompts.append(text)
                replies.append(None)
                self.n_tool_calls.append(0)
                n_turns += 1
            elif role == "assistant" and not n_turns:
                self.n_openings += 1
            elif role == "assistant":
                if not is_plain:
                    text = _text(message)
                    self.n_tool_calls[-1] += _n_calls(message)
                    self._keep_further(message, "reply", len(prompts) - 1)
                if text and not text.isspace():
                    replies[-1] = text if replies[-1] is None else f"{replies[-1]}\n\n{text}"
            elif role not in SILENT_ROLES:
                raise ValueError(f"the role {role!r} is not one of user, assistant, {', '.join(SILENT_ROLES)}.")
        return n_turns

    def _keep_further(self, message: Record, prefix: str, row: int) -> None:
        for name, value in message.items():
            if name not in MESSAGE_FIELDS and value is not None:
                self.further[f"{prefix}_{name}"][row] = value


def _text(message: Record) -> str | None:
    content = message.get("content")
    if content is None or isinstance(content, str):
        return content or message.get("refusal") or None
    try:
        return "\n\n".join([part[TEXT_PARTS[part["type"]]] for part in content if part["type"] in TEXT_PARTS]) or None
    except (KeyError, TypeError):
        raise ValueError(f"content must be text or a list of parts with a 'type', unlike {content!r:.60}.") from None


def _kinds(message: Record) -> list[str]:
    content = message.get("content")
    return [part["type"] for part in content] if isinstance(content, list) else []


def _n_calls(message: Record) -> int:
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        raise ValueError(f"tool_calls must be a list, unlike {calls!r:.60}.")
    return len(calls) or bool(message.get("function_call")) + sum(map(_kinds(message).count, CALL_PARTS))


def _unrounded(column: pd.Series, as_read: Iterable[object]) -> pd.Series:
    """A gap makes floats of whole numbers, which merges large ids. Those get a type that holds both."""
    if column.dtype.kind == "f" and (column.abs() >= 2**53).any():
        values = pd.Series(list(as_read), dtype=object)
        if pd.api.types.infer_dtype(values) == "integer":
            return values.astype("Int64") if column.abs().max() < 2**63 else values
    return column


def _frame(turns: Turns, lines: list[Record], names: list[str], lengths: list[int]) -> pd.DataFrame:
    conv = np.repeat(np.arange(len(lines)), lengths)
    first_row = np.cumsum(lengths) - lengths
    columns = {
        "conv": conv,
        "turn": np.arange(len(conv)) - first_row[conv] + 1,
        # With this dtype, str.contains() of a missing reply is missing. With pandas' default, it is False.
        "prompt": pd.array(turns.prompts, "string[python]"),
        "reply": pd.array(turns.replies, "string[python]"),
        "n_tool_calls": np.array(turns.n_tool_calls),
        "file": pd.Series(names).array.take(conv),
    }
    for name, by_row in turns.further.items():
        rows = range(len(conv))
        columns[name] = _unrounded(pd.Series(by_row).reindex(rows), map(by_row.get, rows))
    own = pd.DataFrame(lines)
    for name, values in own.items():
        label = name
        while label in columns:
            label = f"line_{label}"
        columns[label] = _unrounded(values, (line.get(name) for line in lines)).array.take(conv)
    return pd.DataFrame(columns, copy=False)
