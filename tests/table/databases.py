"""Three real engines, each of which takes a frame and runs a query."""

import csv
import io
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
from pandas.api.types import infer_dtype

from tests.support.requirements import skip_unless_ci

DUCKDB_DEPTH = 150  # of an expression; by default 1,000, as in SQLite
_TYPES = {
    "floating": "DOUBLE PRECISION",
    "integer": "BIGINT",
    "boolean": "BOOLEAN",
    "datetime64": "TIMESTAMP",
    "date": "DATE",
    "decimal": "DECIMAL(9, 2)",
}


def name_of(*parts):
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def _creation(frame, name):
    columns = (f"{name_of(c)} {_TYPES.get(infer_dtype(frame[c]), 'TEXT')}" for c in frame)
    return f"CREATE TABLE {name} ({', '.join(columns)})"


def _rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def in_duckdb(frame, query, schema, table):
    name = name_of(schema, table)
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(f"CREATE SCHEMA {name_of(schema)}; {_creation(frame, name)}")
        database.execute(f"SET max_expression_depth = {DUCKDB_DEPTH}")
        database.register("given", frame)
        result = database.execute(f"INSERT INTO {name} FROM given").execute(query)
        return [column[0] for column in result.description], result.fetchall()


def in_sqlite(frame, query, schema, table):
    name = name_of(schema, table)
    rows = [
        [x if isinstance(x, int | float | None) else str(x) for x in row] for row in _rows(frame)
    ]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("ATTACH ':memory:' AS ?", [schema])
        database.execute(_creation(frame, name))
        database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * frame.shape[1])})", rows)
        result = database.execute(query)
        return [column[0] for column in result.description], result.fetchall()


@contextmanager
def postgresql():
    """A server of our own, on a socket in a private folder and on no port."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if os.name != "posix" or not (initdb := shutil.which("initdb") or next(iter(debian), None)):
        skip_unless_ci("PostgreSQL is not installed: there is no initdb")
    programs = Path(initdb).resolve().parent
    # pytest's own folders are closed to other users, and too long for a socket.
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        # No variable of the caller's can then point psql at another server.
        plain = {"env": {"LC_ALL": "C", "PGCLIENTENCODING": "UTF8"}, "cwd": folder}
        as_owner = dict(plain)
        if os.geteuid() == 0:  # whom PostgreSQL refuses
            shutil.chown(folder, "nobody")
            as_owner |= {"user": "nobody", "group": 65534, "extra_groups": []}
        setup = [programs / "initdb", "-D", "data", "-U", "test", "-E", "UTF8", "-A", "trust", "-N"]
        subprocess.run(setup, check=True, stdout=subprocess.DEVNULL, **as_owner)
        start = [programs / "postgres", "-D", "data", "-k", folder, "-F", "-c", "listen_addresses="]
        address = ["-h", folder, "-U", "test", "-d", "postgres"]
        with subprocess.Popen(start, **as_owner) as server:
            try:
                while subprocess.run([programs / "pg_isready", "-q", *address], **plain).returncode:
                    assert server.poll() is None, "PostgreSQL did not start"
                    time.sleep(0.1)
                psql = [programs / "psql", *address, "-X", "-q", "--csv", "-v", "ON_ERROR_STOP=1"]
                yield lambda *arguments: _in_postgresql(psql, plain, *arguments)
            finally:
                server.send_signal(signal.SIGINT)


def _in_postgresql(psql, options, frame, query, schema, table):
    name = name_of(schema, table)
    rows = (
        "(" + ", ".join("NULL" if x is None else f"$cell${x}$cell$" for x in row) + ")"
        for row in _rows(frame)
    )
    script = (
        f"BEGIN; CREATE SCHEMA {name_of(schema)}; {_creation(frame, name)};"
        f"INSERT INTO {name} VALUES {', '.join(rows)};\n{query};\nROLLBACK;"
    )
    done = subprocess.run(psql, input=script.encode(), capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()[:1000]
    names, *rows = csv.reader(io.StringIO(done.stdout.decode(), newline=""))
    return names, rows
