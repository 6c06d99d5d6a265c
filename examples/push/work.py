"""Delivers pushes with a pool of workers, until the queue has been quiet for a while."""

import argparse
import random
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from client import LeaseLost, post_json

QUEUE = "/v1/queues/push"


def deliver(message: dict[str, Any]) -> bool:
    """Stands in for a push provider that fails one call in a hundred."""
    delivered = random.random() >= 0.01
    if delivered and message["priority"] == "critical":
        print(f"user {message['key']}: {message['body']['title']}")
    return delivered


def work(quiet: str) -> int:
    """No lock is needed: while this worker holds a user's message, no other gets one for that user."""
    delivered = 0
    while True:
        reply = post_json(f"{QUEUE}/lease", max=500, wait=quiet, duration="30s")
        lease, messages = reply["lease"], reply["messages"]
        if not messages:
            return delivered
        done = [message["id"] for message in messages if deliver(message)]
        try:
            delivered += post_json(f"{QUEUE}/ack", lease=lease, ids=done)["acked"]
            if len(done) < len(messages):
                post_json(f"{QUEUE}/nack", lease=lease)
        except LeaseLost:
            print("a lease ran out; its messages will be delivered again")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument(
        "--quiet", default="2s", help="stop after this long with no message"
    )
    options = parser.parse_args()
    with ThreadPoolExecutor(options.workers) as pool:
        print("delivered:", sum(pool.map(work, [options.quiet] * options.workers)))


if __name__ == "__main__":
    main()
