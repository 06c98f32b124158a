"""What text calls the groups and the rows of a user's data: "803 firms", "150 questions", "4,000 turns"."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from .formatting import IRREGULAR_PLURALS, counted, plural

UNNAMED = "cluster"
ID_WORDS = {"id", "ids", "uuid", "idx", "index", "key", "no", "num", "number", "hash", "code", "name"}
# conv, chat_id and dialogueid are conversations, but not conv_quality.
CONVERSATION = re.compile(rf"(conv|convo|conversation|chat|dialog|dialogue)s?({'|'.join(ID_WORDS)})?")


def noun_of(column: Hashable) -> str:
    """What one value of a column is: a "firm" for firm, firms, firm_id or FirmID. Empty if the name is no word."""
    if not isinstance(column, str) or column == "groups":  # values that came without a name go by their option's
        return ""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower().replace("_", " ").replace("-", " ").split()
    while words and words[-1] in ID_WORDS:
        words.pop()
    noun = " ".join(words)
    if CONVERSATION.fullmatch(noun):
        return "conversation"
    return _singular(noun) if re.fullmatch("([a-z]+ )*[a-z]{3,}", noun) else ""


def _singular(noun: str) -> str:
    for one, many in IRREGULAR_PLURALS.items():
        if noun.endswith(many):
            return noun.removesuffix(many) + one
    for ending, replacement in (("(?<=[^aeiouv])ies$", "y"), ("(?<=ss|sh|ch)es$", ""), ("(?<![siu])s$", "")):
        if re.search(ending, noun):
            return re.sub(ending, replacement, noun)
    return noun


class Nouns(NamedTuple):
    """The words for one group, for one row, and for one of the series within a group."""

    group: str = "conversation"
    row: str = "turn"
    series: str = "conversation"

    @classmethod
    def of(cls, groups: Sequence[Hashable], others: Iterable[Hashable] = ()) -> "Nouns":
        """From the names of the columns in ``groups``, and of ``others``: those in ``series``, ``time`` and ``by``.

        Rows are turns if any of these columns names conversations or turns.
        """
        has_turns = {"conversation", "turn"} & set(map(noun_of, [*groups, *others]))
        group = noun_of(groups[0]) if len(groups) == 1 else ""
        return cls(group or UNNAMED, "turn" if has_turns else "row")

    def groups(self, number: int | None = None) -> str:
        """Such as "803 firms", or "firms" if there is no number."""
        return plural(self.group) if number is None else counted(number, self.group)

    def rows(self, number: int | None = None) -> str:
        """Such as "4,000 turns", or "turns" if there is no number."""
        return plural(self.row) if number is None else counted(number, self.row)
