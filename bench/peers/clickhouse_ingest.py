"""Times ClickHouse's durable ingest of a file of events, and prints the result as JSON.

The events are first put in a table in memory, so that only summing, writing and fsync are timed.
Each block of ROWS events becomes one part, which is what a request of that size would make,
and WRITERS of them are written at once.
"""

import json
import sys
import time

from chdb import session


def main(events: str, directory: str, rows: int, writers: int) -> None:
    database = session.Session(directory)

    def ask(sql: str) -> str:
        return str(database.query(sql, "TSV")).strip()

    ask("CREATE DATABASE bench")
    ask("USE bench")
    source = f"file('{events}', ArrowStream)"
    item = (
        "String"
        if "String" in ask(f"SELECT toTypeName(item) FROM {source} LIMIT 1")
        else "UInt64"
    )
    key = f"item {item}, kind Enum8('view', 'like', 'dislike', 'comment', 'favorite')"
    ask(
        f"SET max_block_size = {rows}, min_insert_block_size_rows = {rows}, max_insert_block_size = {rows}"
    )
    ask(f"CREATE TABLE events ({key}) ENGINE = Memory")
    ask(f"INSERT INTO events SELECT item, kind FROM {source}")
    ask(
        f"CREATE TABLE counts ({key}, n Int64) ENGINE = SummingMergeTree ORDER BY (item, kind) "
        "SETTINGS fsync_after_insert = 1, fsync_part_directory = 1"
    )
    ask(f"SET max_threads = {writers}, max_insert_threads = {writers}")

    start = time.perf_counter()
    ask("INSERT INTO counts SELECT item, kind, 1 FROM events")
    seconds = time.perf_counter() - start

    result = {
        "version": ask("SELECT version()"),
        "seconds": seconds,
        "events": int(ask("SELECT sum(n) FROM counts")),
        "commits": int(
            ask("SELECT max(max_block_number) FROM system.parts WHERE table = 'counts'")
        ),
    }
    print(json.dumps(result))
    database.close()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
