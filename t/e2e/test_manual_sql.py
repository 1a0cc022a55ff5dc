"""The manual's SQL runs, also on the SQLite 3.37 of Ubuntu 22.04 and openEuler 22.03."""

import re
import sqlite3
from contextlib import closing

from harness import DEMO_TRAIN, SOURCE


def test_the_queries_of_the_manual_return_rows(memscope):
    manual = "".join(page.read_text() for page in SOURCE.glob("doc/*.md"))
    queries = re.findall(r"^```sql\n(.*?)^```", manual, re.M | re.S)
    assert queries
    run = memscope("--format", "db", "--", DEMO_TRAIN)
    with closing(sqlite3.connect(run.file("*.db"))) as db:
        for query in queries:
            assert "->" not in query, "-> and ->> need SQLite 3.38; use json_extract()"
            assert all(db.execute(query).fetchone()), query
