"""Alerts wait in the output folder until the webhook has accepted them."""

import json
import time

from pipelines.webhook import send
from recs_core.atomic import write_whole
from warehouse.storage.folder import Folder

_PATIENCE_SECONDS = 7 * 86_400


def queue(folder: Folder, event: str, run_id: str, lines: list[str]) -> None:
    alert = {"text": "\n".join(lines), "event": event, "run_id": run_id}
    write_whole(folder.alerts / f"{time.time_ns()}.json", json.dumps(alert).encode())


def deliver(folder: Folder, webhook: str | None) -> list[str]:
    """Send what is waiting, and say what went wrong. That never holds the URL, which is secret."""
    problems = []
    for path in sorted(folder.alerts.glob("[!.]*.json")):
        age = time.time() - int(path.stem) / 1e9
        failed_at = path.stat().st_mtime
        if not webhook or age > _PATIENCE_SECONDS:
            path.unlink(missing_ok=True)
        elif time.time() - failed_at >= min(age / 4, 3600) - 1:  # ever longer pauses
            if problem := send(webhook, json.loads(path.read_bytes())):
                problems.append(f"An alert was not delivered, and will be sent again: {problem}.")
                path.touch()
            else:
                path.unlink(missing_ok=True)
    return problems
