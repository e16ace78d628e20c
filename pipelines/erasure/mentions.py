"""Users' ids in prose: in notes, in alerts and in Dagster's logs."""

import json
import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from recs_core.atomic import write_whole
from recs_core.errors import InputError
from recs_core.serving.state.sqlite import wipe_deleted
from warehouse.prose.plain_text import escape_markdown, without_mentions

_SHOWN_LENGTHS = (None, 80, 40)
"""A message may cut a long id short."""
_SHORT = 3
_PATIENCE_SECONDS = 30


class Mentions:
    def __init__(self, ids: Sequence[str]) -> None:
        """A short id could as well be a count or a word, so it goes only where it is quoted."""
        shown = {each[:length] for each in ids for length in _SHOWN_LENGTHS}
        shown |= {repr(each)[1:-1] for each in shown}
        shown |= {
            written(each) for each in shown for written in (escape_markdown, without_mentions)
        }
        long = _any_of(each for each in shown if len(each) > _SHORT)
        short = _any_of(each for each in shown if len(each) <= _SHORT)
        self._pattern = re.compile(
            rf"(?<![\w.-])(?:{long})(?![\w-]|\.\d)"
            rf"|(?<=')(?:{short})(?=')|(?:(?<=\n\| )|(?<=such as user ))(?:{short})(?= \||,)"
        )

    def erased(self, text: str) -> str:
        return self._pattern.sub("(erased)", text)

    def erase_from_folder(self, folder: Path) -> int:
        """From its JSON files and SQLite databases. Returns how many texts had any."""
        count = 0
        for path in folder.glob("*.json"):
            if (after := self._in_json(before := path.read_text("utf-8"))) != before:
                write_whole(path, after.encode())
                count += 1
        for path in folder.rglob("*.db"):
            try:
                count += self._erase_from_database(path)
            except sqlite3.Error as error:
                raise InputError(f"{path} was not erased ({error}). Run this again.") from None
        return count

    def _erase_from_database(self, path: Path) -> int:
        with closing(sqlite3.connect(path, _PATIENCE_SECONDS)) as db:
            db.create_function("erased", 1, self._in_json, deterministic=True)
            columns = db.execute(
                "SELECT t.name, c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c "
                "WHERE t.type = 'table' AND c.type = 'TEXT'"
            ).fetchall()
            for table, column in columns:
                old, new = f'"{column}"', f'erased("{column}")'
                with db:
                    db.execute(f'UPDATE "{table}" SET {old} = {new} WHERE {new} != {old}')
            count = db.total_changes
            wipe_deleted(db)
        return count

    def _in_json(self, text: Any) -> Any:
        """Only in its sentences, since a key, a number or a name must stay as it is."""
        with suppress(TypeError, ValueError):
            if (after := self._in_sentences(before := json.loads(text))) != before:
                return json.dumps(after)
        return text

    def _in_sentences(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._in_sentences(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(self._in_sentences, value))
        return self.erased(value) if isinstance(value, str) and " " in value else value


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
