"""The output folder's list of erased users."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from secrets import token_hex

from recs_core.atomic import write_whole
from recs_core.data.erased import Erased
from recs_core.errors import InputError, check_format
from warehouse.storage.folder import Folder

FORMAT = 1


def read_erased(folder: Folder) -> Erased:
    try:
        stored = json.loads(folder.erased.read_bytes())
        check_format(stored["format"], FORMAT, folder.erased)
        return Erased(stored["salt"], tuple(stored["hashes"]))
    except FileNotFoundError:
        return Erased()
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise InputError(
            f"{folder.erased} is damaged, so a run would bring erased users back. Restore it, or "
            "delete it and erase them again."
        ) from None


def add_erased(folder: Folder, user_ids: Iterable[str]) -> None:
    before = read_erased(folder)
    erased = (before if before.salt else Erased(token_hex(16))).adding(user_ids)
    write_whole(folder.erased, json.dumps({"format": FORMAT} | asdict(erased), indent=1).encode())
