"""A forum's use of hotlist, with nothing but the standard library.

Start `hotlist serve`, and then run `python3 forum.py`.
"""

import json
import os
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from typing import Any

URL = os.environ.get("HOTLIST_URL", "http://127.0.0.1:7480")
KEY = os.environ.get("HOTLIST_KEY")
ATTEMPTS = 5


def call(path: str, rows: list[dict[str, Any]] | None = None) -> Any:
    """Reads `path`, or posts `rows` to it, and tries again if the server is busy or away."""
    request = urllib.request.Request(URL + path)
    if KEY:
        request.add_header("Authorization", f"Bearer {KEY}")
    if rows is not None:
        request.data = json.dumps(rows).encode()
        request.add_header("Content-Type", "application/json")
        # One key for all attempts, so a write whose reply was lost is not counted twice.
        request.add_header("Idempotency-Key", str(uuid.uuid4()))

    for attempt in range(1, ATTEMPTS + 1):
        try:
            with urllib.request.urlopen(request, timeout=10) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as refusal:
            if refusal.code not in (429, 503) or attempt == ATTEMPTS:
                raise RuntimeError(refusal.read().decode()) from None
        except OSError:
            if attempt == ATTEMPTS:
                raise
        time.sleep(0.1 * 2**attempt)


def main() -> None:
    posts = [
        {"id": 1, "title": "Which hops for a first IPA?", "channel": "brewing"},
        {"id": 2, "title": "My stout will not carbonate", "channel": "brewing"},
    ]
    call("/v1/items", posts)

    events = [
        {"item": 1, "kind": "view"},
        {"item": 1, "kind": "like", "actor": "ann"},
        {"item": 1, "kind": "like", "actor": "bob"},
        {"item": 2, "kind": "like", "actor": "ann"},
        {"item": 2, "kind": "like", "actor": "ann", "delta": -1},
    ]
    call("/v1/events", events)

    # `fresh` waits for the writes above. A real page can do without it.
    query = {"channel": "brewing", "actor": "ann", "fresh": "true"}
    page = call("/v1/boards/hot/items?" + urllib.parse.urlencode(query))
    for row in page["items"]:
        liked = " (you like this)" if "like" in row["mine"] else ""
        print(f"{row['rank']}. {row['title']}, {row['counts']['like']} likes{liked}")


if __name__ == "__main__":
    main()
