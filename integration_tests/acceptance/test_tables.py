"""Iceberg tables in the Folder catalog: settings, names, commits, types and partitions."""

import json
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from pyiceberg.table import StaticTable

from common import GLOBAL, acknowledged, checkpointed, failure_type
from faults import LOSE_REPLY, Raw, error
from harness import PARQUET, command, record, rows, state, status, stream
from iceberg_tables import ICEBERG, STAMP, TEXT, WHOLE, FolderTable, change, keyed, scan, sync

BROKEN = '{"type":"RECORD",'


def is_commit(request):
    return request.operation == "put" and ".metadata.json" in request.path


class TestSettings:
    def test_check_leaves_nothing(self, lake):
        assert lake.check(format=ICEBERG)["status"] == "SUCCEEDED" and not lake.keys()

    def test_a_store_that_lacks_conditional_writes_is_refused(self, lake, proxy):
        def refuse(request):
            is_conditional = "if-none-match" in map(str.lower, request.headers)
            return error(501, "NotImplemented") if is_conditional else None

        front = proxy(refuse)
        assert "conditional writes" in lake.check(format=ICEBERG, s3_endpoint=front.url)["message"]
        result = sync(lake, [*rows([1]), state(1)], s3_endpoint=front.url)
        assert "Glue or REST" in result.failed() and not result.states and not lake.keys()

    @pytest.mark.parametrize("header", ["If-None-Match", "If-Match"])
    def test_a_store_that_ignores_a_condition_is_refused(self, lake, proxy, header):
        success = Raw([b'HTTP/1.1 200 OK\r\nETag: "1"\r\nConnection: close\r\nContent-Length: 0\r\n\r\n'], forward=True)
        front = proxy(lambda request: success if header.lower() in request.headers else None)
        result = sync(lake, [*rows([1]), state(1)], s3_endpoint=front.url)
        assert f"It ignores {header}." in result.failed() and not result.states and not lake.keys()

    @pytest.mark.parametrize(
        ("options", "said"),
        [
            ({"main_branch_name": "dev"}, "main_branch_name"),
            ({"format": {**ICEBERG, "main_branch_name": "dev"}}, "format.main_branch_name"),
            ({"s3_bucket_path": "d/${YEAR}"}, "stays in one place"),
            ({"storage_class": "GLACIER"}, "storage_class"),
            ({"partition_by": ["week(id)"]}, "day(created_at)"),
            ({"partition_by": ["nope"]}, "does not declare"),
            ({"partition_by": ["day(text)"]}, "text=timestamp"),
            ({"deduplicate": True, "stream_overrides": [{"stream": "*", "primary_key": ["no"]}]}, "column_types"),
        ],
    )
    def test_a_mistake_is_named_before_anything_is_written(self, lake, options, said):
        result = sync(lake, rows([1]), **options)
        assert said in result.failed() and failure_type(result) == "config_error" and not lake.keys()

    def test_settings_that_do_nothing_get_a_warning(self, lake, users):
        idle = {"s3_path_format": "x/", "file_name_pattern": "{uuid}", "write_manifest": True}
        warnings = sync(lake, rows([1]), main_branch_name="main", deduplicate=True, **idle).ok().warnings
        assert all(name in warnings for name in [*idle, "no primary key"]) and users.read("id") == [1]
        assert "not Iceberg" in lake.write(rows([1]), format=PARQUET, partition_by=["id"]).ok().warnings

    def test_a_newer_release_s_table_is_refused(self, lake, users):
        sync(lake, rows([1])).ok()
        users.set_properties({"destination-s3.version": "2"})
        assert "newer release" in sync(lake, rows([2])).failed()

    def test_a_copied_table_is_refused(self, lake):
        sync(lake, rows([1])).ok()
        for key in lake.keys():
            lake.put(f"copy/{key}", lake.body(key))
        assert "cannot be moved or copied" in sync(lake, rows([2]), s3_bucket_path="copy/d").failed()

    @pytest.mark.parametrize(
        ("engine", "said"),
        [("duckdb", "iceberg_scan('s3://"), ("spark", "lake.`public`.`users`"), ("athena", "only through Glue")],
    )
    def test_ddl_says_how_to_open_the_table(self, lake, engine, said):
        done = command("ddl", "--engine", engine, *lake.files(format=ICEBERG))
        assert said in done.stdout + done.stderr and (done.returncode == 0) == (engine != "athena")

    def test_trino_runs_its_ddl(self, lake, trino):
        sync(lake, rows([1], namespace="ddl"), [stream(namespace="ddl")]).ok()
        text = command("ddl", "--engine", "trino", *lake.files([stream(namespace="ddl")], format=ICEBERG)).stdout
        for statement in text.split(";\n")[:-1]:
            trino.query(statement, catalog="iceberg")
        assert trino.query("SELECT id FROM iceberg.ddl.users") == [[1]]


class TestNames:
    def test_a_local_folder_and_no_namespace(self, lake, tmp_path):
        sync(lake, rows([1], namespace=None), [stream(namespace=None)], s3_endpoint=f"file://{tmp_path}/out").ok()
        assert scan(StaticTable.from_metadata(f"{tmp_path}/out/{lake.bucket}/d/default/users"), "id") == [1]

    def test_two_streams_never_share_a_table(self, lake):
        names = [("public", "a/b"), ("public", "a_b"), (None, "Größe"), ("default", "Größe")]
        for order in [names, names[::-1], names[:1]]:
            lines = [record({"id": names.index(pair)}, pair[1], pair[0]) for pair in order]
            sync(lake, lines, [stream(name, namespace=namespace) for namespace, name in order]).ok()
        folders = sorted(key.split("/")[1:3] for key in lake.keys() if key.endswith("version-hint.text"))
        found = [scan(FolderTable(lake, name, namespace).load(), "id") for namespace, name in folders]
        assert found == [[3, 3], [2, 2], [1, 1], [0, 0, 0]]


class TestCommits:
    def test_an_empty_sync_creates_the_table_and_an_idle_one_changes_nothing(self, lake, users):
        sync(lake, []).ok()
        assert users.read("id") == [] and users.load().format_version == 2
        sync(lake, [*rows([1, 2]), state(1)]).ok()
        sync(lake, rows([3])).ok()
        keys = lake.keys()
        assert len(sync(lake, [state(2)]).ok().states) == 1
        assert users.read("id") == [1, 2, 3] and lake.keys() == keys

    def test_a_state_is_acknowledged_once_readers_see_its_rows(self, lake, users, proxy):
        front = proxy(lambda r: time.sleep(0.5) if r.operation == "put" and "version-hint" in r.path else None)
        running = lake.start(format=ICEBERG, rotate_interval_ms=300, s3_endpoint=front.url)
        running.send([*rows([1, 2]), state(1)]).acks.get(timeout=15)
        assert users.read("id") == [1, 2]
        running.send(rows([3]))
        time.sleep(1)
        running.send([BROKEN]).finish().failed()
        assert users.read("id") == [1, 2] and users.stray_and_missing() == (set(), set())

    @pytest.mark.parametrize("options", [{}, {"flush_size": 7}, {"partition_by": ["bucket(3, id)"]}], ids=str)
    def test_a_failed_sync_commits_up_to_its_last_state(self, lake, users, options):
        result = sync(lake, [*rows(range(20)), state(20), *rows(range(20, 50)), BROKEN], **options)
        assert result.failed() and acknowledged(result) == 20
        assert users.read("id") == list(range(20)) and users.stray_and_missing() == (set(), set())

    def test_nothing_is_acknowledged_if_the_commit_fails(self, lake, users, proxy):
        sync(lake, rows([1])).ok()
        front = proxy(lambda request: error(403, "AccessDenied") if is_commit(request) else None)
        result = sync(lake, [*rows([2]), state(1)], s3_endpoint=front.url)
        assert result.failed() and not result.states and users.read("id") == [1]

    def test_a_state_for_each_record_makes_few_snapshots(self, lake, users):
        lines = [line for i in range(2000) for line in (*rows([i]), state(i))]
        assert len(sync(lake, lines).ok().states) == 2000 and len(users.load().snapshots()) == 1

    def test_each_snapshot_has_whole_checkpoints(self, lake, users):
        sync(lake, checkpointed(9100, every=700), max_file_size_mb=1, format={**ICEBERG, "maintenance": False}).ok()
        totals = [int(snapshot.summary["total-records"]) for snapshot in users.load().snapshots()]
        assert totals[-1] == 9100 and all(total % 700 == 0 for total in totals)

    def test_a_global_state_waits_for_every_table(self, lake, users):
        overrides = [{"stream": "users", "flush_size": 2}]
        running = lake.start([stream(), stream("quiet")], format=ICEBERG, stream_overrides=overrides)
        running.send([*rows([9], "quiet"), *rows([1, 2]), GLOBAL]).acks.get(timeout=15)
        assert (users.read("id"), FolderTable(lake, "quiet").read("id")) == ([1, 2], [9])
        running.finish().ok()

    def test_a_long_stream_with_no_state_takes_no_more_memory(self, lake, users):
        result = sync(lake, rows(range(200_000), noise=600), memory_limit_mb=128, max_file_size_mb=32).ok()
        assert result.peak_mib <= 150 and users.in_clickhouse("count(), uniqExact(id)") == [(200_000, 200_000)]

    def test_four_writers_at_once(self, lake, users):
        runs = [lake.start(format=ICEBERG, flush_size=1) for _ in range(4)]
        for i in range(40):
            runs[i % 4].send([*rows([i]), state(i)])
            time.sleep(0.1 if i % 4 == 3 else 0)
        for running in runs:
            running.send([status()]).finish().ok()
        assert users.read("id") == list(range(40)) and users.stray_and_missing() == (set(), set())

    def test_a_lost_reply_doubles_nothing(self, lake, users, proxy):
        sync(lake, rows([1])).ok()
        lost = [LOSE_REPLY]
        front = proxy(lambda request: lost.pop() if lost and is_commit(request) else None)
        sync(lake, rows([2]), s3_endpoint=front.url).ok()
        assert not lost and users.read("id") == [1, 2]

    def test_a_stale_or_missing_hint_is_repaired(self, lake, users):
        sync(lake, rows([1])).ok()
        users.set_properties({"owner": "someone"})
        sync(lake, []).ok()
        assert users.metadata()["properties"]["owner"] == "someone"
        lake.s3.delete_object(Bucket=lake.bucket, Key=f"{users.folder}/metadata/version-hint.text")
        sync(lake, rows([2])).ok()
        assert users.read("id") == [1, 2]

    def test_a_dry_run_changes_nothing(self, lake):
        for _ in range(2):
            keys = lake.keys()
            result = sync(lake, [change(1, 1), state(1)], keyed(), flags=["--dry-run"]).ok()
            assert "Would commit 1 row" in result.logs and not result.states and lake.keys() == keys
            sync(lake, rows([1])).ok()


class TestValues:
    def test_types_in_trino(self, lake, users, trino):
        lines = {"type": "array", "items": {"type": "object", "properties": {"sku": TEXT}}}
        cases = {
            "at": (STAMP, "2024-03-05T10:00:00.123456+01:00", "2024-03-05 09:00:00.123456 UTC"),
            "local": (
                {**STAMP, "airbyte_type": "timestamp_without_timezone"},
                "2024-03-05T10:00:00",
                "2024-03-05 10:00:00.000000",
            ),
            "clock": ({"type": "string", "format": "time"}, "10:00:00.5+01:00", "09:00:00.500000"),
            "total": ({"type": "number"}, 12.3, "12.30"),
            "day": ({"type": "string", "format": "date"}, "1969-12-31", "1969-12-31"),
            "either": ({"type": ["integer", "array"]}, [1], "[1]"),
            "Größe": (WHOLE, 5, 5),
            "lines": (lines, [{"sku": "a"}, None], [["a"], None]),
        }
        entry = stream(fields={name: case[0] for name, case in cases.items()})
        overrides = [{"stream": "*", "column_types": ["total=decimal(9,2)"]}]
        sync(lake, [record({name: case[1] for name, case in cases.items()})], [entry], stream_overrides=overrides).ok()
        # This client gets times in milliseconds, unless they are text.
        names = [f'"{name.lower()}"' for name in ["_airbyte_extracted_at", *cases]]
        names = ", ".join([*(f"CAST({name} AS varchar)" for name in names[:4]), *names[4:]])
        found = trino.query(f"SELECT {names} FROM {users.in_trino(trino)}")
        assert found == [["2024-03-05 10:20:30.123000 UTC", *(case[2] for case in cases.values())]]

    @pytest.mark.parametrize("codec", ["UNCOMPRESSED", "SNAPPY", "GZIP", "LZ4", "BROTLI"])
    def test_each_codec_is_written_and_read_back(self, lake, users, codec):
        layout = {**ICEBERG, "compression_codec": codec}
        for version in range(2):
            sync(lake, [change(i, version) for i in range(version * 9, 10 + version)], keyed(), format=layout).ok()
        assert scan(users.load(), "version") == [0] * 9 + [1] * 2

    def test_a_stream_with_no_schema_is_one_column_of_json(self, lake, users):
        sync(lake, [record({"a": [1]})], [stream(schema={"type": "object"})]).ok()
        assert [json.loads(text) for text in users.read("_airbyte_data")] == [{"a": [1]}]


class TestPartitions:
    def test_partitions_and_statistics_prune(self, lake, users):
        lines = [record({"id": i, "at": f"2024-03-{1 + i // 100:02}T10:00:00Z"}) for i in range(500)]
        entry = stream(fields={"id": WHOLE, "at": STAMP})
        sync(lake, [*lines, record({"id": 500})], [entry], partition_by=["day(at)"]).ok()
        conditions = ["id >= 0", "at >= '2024-03-05T00:00:00+00:00'", "id = 250", "at is null"]
        assert [len(list(users.load().scan(row_filter=text).plan_files())) for text in conditions] == [6, 1, 1, 1]

    @pytest.mark.parametrize(
        "terms",
        [
            ["bucket(4, id)", "bucket(3, é t)", "bucket(5, price)", "bucket(3, at)", "bucket(3, day)"],
            ["truncate(10, id)", "truncate(2, é t)", "truncate(50, price)", "hour(at)", "year(day)"],
            ["id", "é t", "price", "at", "day", "shop.open"],
            ["month(at)", "month(day)"],
            ["day(at)"],
        ],
        ids=lambda terms: terms[0],
    )
    def test_partition_values_are_those_of_the_specification(self, lake, users, terms):
        shop = {"type": "object", "properties": {"open": {"type": "boolean"}}}
        fields = {
            "id": WHOLE,
            "é t": TEXT,
            "price": TEXT,
            "at": STAMP,
            "day": {**STAMP, "format": "date"},
            "shop": shop,
        }
        times = ["1969-12-31T23:59:59.999999Z", "1969-12-31T00:00:00Z", "1901-01-01T00:00:00Z", "2024-02-29T23:00:00Z"]
        data = [
            {
                "id": i * 7 - 15,
                "é t": f"ß€{i}",
                "price": f"{i - 2}.25",
                "at": at,
                "day": at[:10],
                "shop": {"open": i > 1},
            }
            for i, at in enumerate(times)
        ]
        overrides = [{"stream": "*", "column_types": ["price=decimal(7,2)"]}]
        sync(
            lake, map(record, [*data, {}]), [stream(fields=fields)], partition_by=terms, stream_overrides=overrides
        ).ok()
        table = users.load()

        def partition_of(row):
            typed = {**row, "shop.open": row.get("shop", {}).get("open")}
            if row:
                at = datetime.fromisoformat(row["at"]) - datetime.fromtimestamp(0, UTC)
                days = (date.fromisoformat(row["day"]) - date(1970, 1, 1)).days
                typed |= {"price": Decimal(row["price"]), "at": at // at.resolution, "day": days}
            sources = [(field, table.schema().find_field(field.source_id)) for field in table.spec().fields]
            return tuple(
                field.transform.transform(source.field_type)(
                    typed.get(table.schema().find_column_name(source.field_id))
                )
                for field, source in sources
            )

        found = {tuple(file.partition[place] for place in range(len(terms))) for file in users.data_files()}
        assert found == {partition_of(row) for row in [*data, {}]}

    def test_a_changed_partition_by_applies_to_new_files(self, lake, users):
        for version, terms in enumerate([[], ["text"], ["bucket(2, id)"], []]):
            lines = [change(key, version, f"t{key % 2}") for key in range(version, 20, version + 1)]
            sync(lake, lines, keyed(), partition_by=terms, format={**ICEBERG, "maintenance": False}).ok()
            assert len(users.load().spec().fields) == len(terms)
        latest = [max(v for v in range(4) if key in range(v, 20, v + 1)) for key in range(20)]
        assert users.read("id", "version") == list(enumerate(latest))

    def test_two_thousand_partitions_fit_in_memory(self, lake, users):
        lines = (change(i, 1, f"p{i % 2000}") for i in range(20_000))
        assert sync(lake, lines, keyed(), partition_by=["text"], memory_limit_mb=128).ok().peak_mib <= 150
        sync(lake, [change(7, 2, "p7")], keyed(), partition_by=["text"]).ok()
        found = users.load().scan(row_filter="text = 'p7'").to_arrow()
        assert sorted(found["version"].to_pylist()) == [1] * 9 + [2]
