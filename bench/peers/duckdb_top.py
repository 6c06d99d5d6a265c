"""Ranks events with DuckDB, and prints the top 30 as JSON.

`csv FILE` reads the events as it ranks them. `memory EVENTS BLOCKED` loads two Arrow streams into
tables first, and times the query alone.
"""

import json
import sys
import time

import duckdb

KIND = "ENUM ('view', 'like', 'dislike', 'comment', 'favorite')"

# The fastest of the forms that were tried: only the votes pay for DISTINCT.
TOP = """
WITH counted AS {source}
SELECT item::TEXT, sum(weight) AS score
FROM (
    SELECT item, if(kind = 'view'::kind, 1, 5) AS weight
    FROM counted WHERE kind = 'view'::kind OR kind = 'comment'::kind
    UNION ALL
    SELECT item, if(kind = 'like'::kind, 3, 8)
    FROM (
        SELECT DISTINCT item, kind, actor
        FROM counted WHERE kind = 'like'::kind OR kind = 'favorite'::kind
    )
)
GROUP BY item ORDER BY score DESC LIMIT 30
"""


def load(
    database: duckdb.DuckDBPyConnection, table: str, columns: str, path: str
) -> None:
    # Imported here, since the CSV row times the whole process.
    from pyarrow import ipc, memory_map

    database.register("stream", ipc.open_stream(memory_map(path)).read_all())
    database.execute(f"CREATE TABLE {table} AS SELECT {columns} FROM stream")


def main(mode: str, paths: list[str]) -> None:
    database = duckdb.connect(config={"preserve_insertion_order": False})
    database.execute("SET enable_progress_bar = false")
    database.execute(f"CREATE TYPE kind AS {KIND}")
    if mode == "memory":
        load(database, "events", "item, kind::kind AS kind, actor", paths[0])
        load(database, "blocked", "actor", paths[1])
        source = "NOT MATERIALIZED (FROM events ANTI JOIN blocked USING (actor))"
    else:
        source = f"MATERIALIZED (FROM read_csv('{paths[0]}', types = {{kind: 'kind'}}))"

    start = time.perf_counter()
    top = database.execute(TOP.format(source=source)).fetchall()
    seconds = time.perf_counter() - start
    print(json.dumps({"version": duckdb.__version__, "seconds": seconds, "top": top}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
