"""Pushes an article to every subscriber, and then a login code that overtakes it."""

import argparse
import json
from collections.abc import Iterator
from urllib.parse import urlencode

from client import post, post_json


def subscribers_csv(count: int) -> Iterator[bytes]:
    """Stands in for a database cursor: the list is never all in memory."""
    yield b"key\n"
    for start in range(0, count, 10_000):
        users = range(start, min(start + 10_000, count))
        yield "".join(f"{user}\n" for user in users).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subscribers", type=int, default=100_000)
    count = parser.parse_args().subscribers

    post_json("/v1/blocklists/unsubscribed", add=list(range(0, count, 50)))

    article = {
        "title": "Comet visible tonight",
        "url": "https://example.com/articles/7",
    }
    query = urlencode(
        {"body": json.dumps(article), "ttl": "1h", "dedupe_id": "article-7"}
    )
    print(
        "article:",
        post(f"/v1/queues/push/messages?{query}", subscribers_csv(count), "text/csv"),
    )

    code = {
        "key": 1,
        "body": {"title": "Your login code is 424242"},
        "priority": "critical",
        "ttl": "5m",
    }
    print("login code:", post_json("/v1/queues/push/messages", messages=[code]))


if __name__ == "__main__":
    main()
