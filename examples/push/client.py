"""The one HTTP call that the sender and the workers need."""

import json
import os
import sys
import urllib.error
import urllib.request
from collections.abc import Iterable
from typing import Any

URL = os.environ.get("HOTLIST_URL", "http://127.0.0.1:7480")


class LeaseLost(Exception):
    """The lease ran out, so its messages may be with another worker."""


def post(path: str, body: bytes | Iterable[bytes], content_type: str) -> Any:
    """Posts a body, which is streamed if it is an iterator, and returns the JSON reply."""
    request = urllib.request.Request(URL + path, body, {"Content-Type": content_type})
    if key := os.environ.get("HOTLIST_KEY"):
        request.add_header("Authorization", f"Bearer {key}")
    try:
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        if error.code == 409:
            raise LeaseLost from error
        sys.exit(f"{path}: {error.code} {error.read().decode()}")
    except urllib.error.URLError as error:
        sys.exit(f"{URL}: {error.reason}")


def post_json(path: str, **fields: object) -> Any:
    return post(path, json.dumps(fields).encode(), "application/json")
