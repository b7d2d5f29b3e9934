"""Runs one query through duckdb_peer.py's own timing, and prints its seconds and its rows as JSON.

peer.py PEER RUN NAME [SQL]
"""

import contextlib
import importlib.util
import io
import json
import sys
from typing import Any

import duckdb


def main(script: str, run: str, name: str, sql: str = "") -> None:
    spec = importlib.util.spec_from_file_location("duckdb_peer", script)
    assert spec and spec.loader
    peer: Any = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(peer)
    peer.QUERIES[name] = sql or peer.QUERIES[name]
    connections: list[duckdb.DuckDBPyConnection] = []
    sources = peer.sources

    def remember(db: duckdb.DuckDBPyConnection, folder: object) -> object:
        connections.append(db)
        return sources(db, folder)

    peer.sources = remember
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        peer.main(name, run)
    rows = connections[0].execute(peer.QUERIES[name]).fetchall()
    json.dump({"seconds": float(printed.getvalue()), "rows": rows}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
