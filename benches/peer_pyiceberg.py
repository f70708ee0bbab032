"""peer_pyiceberg.py TABLE ROWS SECONDS MB: upserts a Parquet file's rows into a table of the Folder catalog.

Prints wall seconds, CPU seconds, MB added, and how it ended: `done`, or `time` or `memory` at one of the limits.
Python's start, the imports and the reading of the rows are left out.
"""

import os
import resource
import sys
import time
from pathlib import Path
from threading import Lock, Thread
from typing import NoReturn

import pyarrow.parquet as pq
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.serializers import ToOutputFile
from pyiceberg.table import CommitTableResponse, StaticTable, Table
from pyiceberg.table.update import TableRequirement, TableUpdate, update_table_metadata


class FolderCatalog(NoopCatalog):
    """PyIceberg has no catalog with this layout. This one serves a single writer on a local disk."""

    def commit_table(
        self, table: Table, requirements: tuple[TableRequirement, ...], updates: tuple[TableUpdate, ...]
    ) -> CommitTableResponse:
        metadata = update_table_metadata(table.metadata, updates, metadata_location=table.metadata_location)
        hint = Path(table.metadata_location).with_name("version-hint.text")
        version = int(hint.read_text()) + 1
        location = str(hint.with_name(f"v{version}.metadata.json"))
        ToOutputFile.table_metadata(metadata, table.io.new_output(location))
        hint.write_text(str(version))
        return CommitTableResponse.model_validate({"metadata": metadata, "metadata-location": location})


def main() -> None:
    folder, rows_file, seconds, megabytes = sys.argv[1:]
    found, rows = StaticTable.from_metadata(folder), pq.read_table(rows_file)
    table = Table(("bench", "table"), found.metadata, found.metadata_location, found.io, FolderCatalog("folder"))
    before, started, ending = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter(), Lock()

    def end(outcome: str) -> NoReturn:
        with ending:
            wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
            cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print(wall, cpu, (after.ru_maxrss - before.ru_maxrss) / 1024, outcome, flush=True)
            os._exit(0)

    def watch() -> None:
        """Not an rlimit, which would count the address space that Arrow reserves and never touches."""
        while time.perf_counter() - started < int(seconds):
            if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before.ru_maxrss > int(megabytes) * 1024:
                end("memory")
            time.sleep(0.1)
        end("time")

    Thread(target=watch, daemon=True).start()
    table.upsert(rows, join_cols=["id"])
    end("done")


if __name__ == "__main__":
    main()
