import json

import pandas as pd
import pytest

import statsmodels_autocorr as sma
from statsmodels_autocorr.exceptions import LogWarning


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def text(words):
    return {"type": "text", "text": words}


def write(file, *lines):
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    return file


PLAIN = {"messages": [user("Hi"), assistant("Hello")]}
RESULT = {"role": "tool", "content": "42"}


@pytest.mark.parametrize(
    "between",
    [
        [assistant(None, tool_calls=[{}, {}]), RESULT, RESULT],
        [assistant("", tool_calls=[{}]), RESULT, assistant("\n", tool_calls=[{}]), RESULT],
        [{"role": "assistant", "function_call": {"name": "f"}}, {"role": "function", "content": "42"}] * 2,
        [assistant([{"type": "thinking", "thinking": "Hm"}, {"type": "tool_use"}]), user([{"type": "tool_result"}])]
        * 2,
    ],
)
def test_tool_calls_belong_to_the_turn_that_they_answer(tmp_path, between):
    chat = [{"role": "system", "content": "Be brief."}, user("Sum?"), *between, assistant("42"), *PLAIN["messages"]]
    turns = sma.read_chats(write(tmp_path / "a.jsonl", {"messages": chat}))
    assert turns.to_numpy().tolist() == [[0, 1, "Sum?", "42", 2, "a.jsonl"], [0, 2, "Hi", "Hello", 0, "a.jsonl"]]


def test_all_the_text_of_a_reply_is_kept(tmp_path):
    chat = [user([{"type": "image_url"}, text("What?")]), assistant([text("a"), text("b")]), assistant("c \ud83d")]
    chat += [user([{"type": "image_url"}]), assistant(None, refusal="No.")]
    turns = sma.read_chats(write(tmp_path / "a.jsonl", {"messages": chat}))
    assert turns.reply.tolist() == ["a\n\nb\n\nc \ud83d", "No."]
    assert turns.prompt.fillna("none").tolist() == ["What?", "none"]


def test_an_unanswered_turn_is_unscored_and_not_a_zero(tmp_path):
    chats = [{"messages": [user("Sure?"), assistant(reply), user("Really?")]} for reply in ["sorry", "sorry", "yes"]]
    turns = sma.read_chats(write(tmp_path / "a.jsonl", *chats))
    board = sma.means(turns.assign(gave_in=turns.reply.str.contains("sorry")), "gave_in", groups="conv")
    assert len(turns) == 6 and board.table.estimate.item() == pytest.approx(2 / 3)


def test_fields_of_lines_and_messages_are_kept_unchanged(tmp_path):
    chat = [user("a", at="9:00"), assistant("b"), user("c"), assistant("d", score=1), assistant("e", score=4)]
    line = {"id": "007", "turn": 2, "line_turn": "x", "meta": {"topic": "law"}, "talk": chat}
    turns = sma.read_chats(write(tmp_path / "a.jsonl", line), messages="talk")
    assert turns[["turn", "line_turn", "line_line_turn", "id"]].to_numpy().tolist() == [
        [k, 2, "x", "007"] for k in (1, 2)
    ]
    assert turns.meta.str.get("topic").tolist() == ["law", "law"]
    assert turns.reply_score.fillna(0).tolist() == [0, 4] and turns.prompt_at.fillna("").tolist() == ["9:00", ""]


def test_a_folder_is_read_at_any_depth_without_hidden_copies(tmp_path):
    for name in ["b.jsonl", "a/b.jsonl", ".ipynb_checkpoints/b.jsonl", "notes.txt"]:
        write(tmp_path / name, PLAIN, PLAIN)
    expected = pd.DataFrame({"conv": [0, 1, 2, 3], "file": ["a/b.jsonl"] * 2 + ["b.jsonl"] * 2})
    assert sma.read_chats(str(tmp_path))[["conv", "file"]].to_dict() == expected.to_dict()


def test_windows_files_and_unicode_line_breaks(tmp_path):
    line = json.dumps({"messages": [user("a\u2028b"), assistant("Adiós")]}, ensure_ascii=False)
    (tmp_path / "a.jsonl").write_bytes(f"{line}\r\n\r\n{line}".encode("utf-8-sig"))
    assert sma.read_chats(tmp_path)[["prompt", "reply"]].to_numpy().tolist() == [["a\u2028b", "Adiós"]] * 2


def test_what_has_no_prompt_is_left_out_and_noted(tmp_path):
    greeted = {"id": 2, "messages": [assistant("Welcome"), *PLAIN["messages"]]}
    with pytest.warns(LogWarning):
        turns = sma.read_chats(write(tmp_path / "a.jsonl", {"id": 1, "messages": []}, greeted))
    assert turns[["turn", "reply", "id"]].to_numpy().tolist() == [[1, "Hello", 2]]
    assert "a.jsonl line 1" in turns.attrs["notes"][0] and "before the first prompt" in turns.attrs["notes"][1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"messages": [{"role": "us', "not one whole JSON object"),
        (b'{"messages": "caf\xe9"}', "UTF-8"),
        (b"[1]", "a list"),
        (b'{"conversation": []}', "messages="),
        (b'{"messages": ["Hi"]}', "'role'"),
        (b'{"messages": [{"from": "human"}]}', "'role'"),
        (b'{"messages": [{"role": "human", "content": "Hi"}]}', "'human'"),
        (b'{"messages": [{"role": "user", "content": 4}]}', "content must be"),
        (b'{"messages": [{"role": "user", "content": 0}]}', "content must be"),
        (b'{"messages": [{"role": "user", "content": ["Hi"]}]}', "content must be"),
        (b'{"messages": [{"role": "user"}, {"role": "assistant", "tool_calls": "[]"}]}', "tool_calls must be"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    (tmp_path / "a.jsonl").write_bytes(json.dumps(PLAIN).encode() + b"\n\n" + line)
    with pytest.raises(ValueError, match=rf"a\.jsonl, line 3: .*{cause}"):
        sma.read_chats(tmp_path)


def test_nothing_to_read_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        sma.read_chats(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="holds no file"):
        sma.read_chats(tmp_path)
    with pytest.raises(ValueError, match="no message from a user"):
        sma.read_chats(write(tmp_path / "a.jsonl"))


@pytest.mark.parametrize("first", [2**60, 2**63])
def test_large_ids_stay_apart_where_a_line_lacks_one(tmp_path, first):
    ids = [first, first + 1]
    lines = [{"id": each, "messages": [user("a"), assistant("b", id=each)]} for each in ids]
    lines.append({"messages": [user("a"), assistant("b")]})
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, lines)))
    found = sma.read_chats(tmp_path / "chats.jsonl")
    assert found["id"].dropna().tolist() == ids == found.reply_id.dropna().tolist()


def test_messages_that_are_null_are_called_so(tmp_path):
    (path := tmp_path / "chats.jsonl").write_text('{"messages": null}\n')
    with pytest.raises(ValueError, match=r"line 1: there is no list of messages in 'messages', but null"):
        sma.read_chats(path)
