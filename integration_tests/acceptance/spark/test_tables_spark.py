"""Our Iceberg tables, shared with Apache's own runtime in Spark: in a local folder, and through a REST catalog."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from datetime import time as clock
from decimal import Decimal

import pyspark
import pytest
from pyiceberg.catalog.rest import RestCatalog as RestClient
from pyiceberg.table import StaticTable
from pyspark.errors import UnsupportedOperationException

import ddl_cases
from broker import eventually
from common import array
from consumers import events
from harness import overwrite, record, rows, state, status, stream
from iceberg_tables import CHANGES, ICEBERG, STAMP, TEXT, WHOLE, change, in_order, keyed, scan, store_properties
from rest_catalog import RestCatalog, file_io, iceberg_jar
from spark_session import start_spark

ONLY_REST = pytest.mark.parametrize("house", ["rest"], indirect=True)
NUMBER = {"type": "number"}


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    release = pyspark.__version__.rsplit(".", 1)[0]
    jars = [iceberg_jar(f"iceberg-spark-runtime-{release}_2.13"), iceberg_jar("iceberg-aws-bundle")]
    settings = {
        "spark.driver.extraClassPath": ":".join(map(str, jars)),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    }
    session = start_spark(tmp_path_factory.mktemp("warehouse"), 1, settings)
    yield session
    session.stop()


@pytest.fixture(scope="session")
def rest_catalog(minio, tmp_path_factory):
    server = RestCatalog(tmp_path_factory.mktemp("catalog"), minio)
    yield server
    server.stop()


class House:
    """One catalog as the connector, Spark and PyIceberg see it. In SQL, `{t}` stands for the table."""

    def __init__(self, lake, spark, server):
        self.lake, self.spark, self.name = lake, spark, "public.users"
        self.catalog, self.folder = lake.bucket.replace("-", "_"), lake.folder / lake.bucket / "d"
        if server:
            self.client = RestClient("rest", uri=server.url, **store_properties(lake))
            self.options = {"format": {**ICEBERG, "catalog": {"catalog_type": "REST", "server_uri": server.url}}}
            settings = {"type": "rest", "uri": server.url, **file_io(lake.minio)}
        else:
            self.client, self.options = None, {"format": ICEBERG, "s3_endpoint": lake.folder.as_uri()}
            settings = {"type": "hadoop", "warehouse": self.folder.as_uri()}
        spark.conf.set(f"spark.sql.catalog.{self.catalog}", "org.apache.iceberg.spark.SparkCatalog")
        for name, value in {**settings, "cache-enabled": "false"}.items():
            spark.conf.set(f"spark.sql.catalog.{self.catalog}.{name}", value)

    def start(self, streams=None, **options):
        return self.lake.start(streams, **self.options, **options)

    def write(self, lines, streams=None, **options):
        return self.lake.write(lines, streams, **self.options, **options)

    def sync(self, lines, streams=None, **options):
        """A failure of maintenance is only a warning, so none is allowed."""
        assert not self.write(lines, streams, **options).ok().warnings

    def sql(self, text):
        return self.spark.sql(text.replace("{t}", f"{self.catalog}.{self.name}")).collect()

    def values(self, text):
        return in_order([tuple(row) for row in self.sql(text)])

    def call(self, procedure, *arguments):
        return self.sql(f"CALL {self.catalog}.system.{procedure}({', '.join([f'table => {self.name!r}', *arguments])})")

    def set(self, properties):
        self.sql(f"ALTER TABLE {{t}} SET TBLPROPERTIES ({', '.join(f'{k!r}={v!r}' for k, v in properties.items())})")

    def compact(self):
        (done,) = self.call("rewrite_data_files", "options => map('rewrite-all', 'true')")
        assert done.rewritten_data_files_count

    def expire(self):
        self.call("expire_snapshots", "older_than => TIMESTAMP '2999-01-01 00:00:00'")
        assert len(self.load().snapshots()) == len(self.load().refs())

    def load(self):
        if self.client:
            return self.client.load_table(self.name)
        return StaticTable.from_metadata(self.folder.joinpath(*self.name.split(".")).as_uri())

    def read(self, *columns):
        """Spark and PyIceberg must agree. Spark may answer a count from the manifests alone."""
        found = self.values(f"SELECT {', '.join(columns)} FROM {{t}}")
        assert scan(self.load(), *columns) == found, "the readers differ"
        assert self.values("SELECT count(*) FROM {t}") == [len(found)]
        return found

    def types(self):
        fields = self.spark.table(f"{self.catalog}.{self.name}").dtypes
        return {name: kind for name, kind in fields if not name.startswith("_airbyte")}

    def assert_tidy(self):
        """The stored Parquet and Avro files are those that the snapshots need, as Java lists them."""
        lists = "SELECT manifest_list FROM {t}.snapshots UNION SELECT path FROM {t}.all_manifests"
        needed = {url.rsplit("/", 1)[1] for url in self.values(f"{lists} UNION SELECT file_path FROM {{t}}.all_files")}
        paths = self.lake.keys() if self.client else map(str, self.folder.rglob("*"))
        assert {path.rsplit("/", 1)[1] for path in paths if path.endswith((".parquet", ".avro"))} == needed


@pytest.fixture(params=["folder", "rest"])
def house(request, lake, spark):
    made = House(lake, spark, request.getfixturevalue("rest_catalog") if request.param == "rest" else None)
    yield made
    for namespace in made.client.list_namespaces() if made.client else []:
        for table in made.client.list_tables(namespace):
            made.client.drop_table(table)
        made.client.drop_namespace(namespace)


# Spark reads what we write.


def test_every_type(house):
    declared = {name: entry for name, entry in ddl_cases.DECLARED.items() if name not in ("clock", "nothing")}
    declared |= {"grid": (array(array(WHOLE)), [[1, None], []]), "small": (WHOLE, 7), "single": (NUMBER, 0.5)}
    # Parquet stores these three precisions in three ways.
    decimals = {"d9": "-1234567.89", "d18": "1234567890123456.78", "d38": "-123456789012345678901234.56"}
    declared |= {name: (TEXT, text) for name, text in decimals.items()}
    types = ["small=int", "single=float", *(f"{name}=decimal({name[1:]},2)" for name in decimals)]
    sent = {name: value for name, (_, value) in declared.items()}
    house.sync(
        [record(sent), record({"id": 2})],
        [stream(fields={name: schema for name, (schema, _) in declared.items()})],
        stream_overrides=[{"stream": "users", "column_types": types}],
    )
    expected = sent | {name: Decimal(text) for name, text in decimals.items()}
    expected |= {"day": date(2024, 3, 5), "at": datetime(2024, 3, 5, 10, 20, 30, 123000)}
    expected |= {"local": datetime(2024, 3, 5, 10, 20, 30), "blob": '{"any":[1]}', "either": "7"}
    full, empty = (row.asDict(True) for row in house.sql("SELECT * FROM {t} ORDER BY id"))
    assert {name: full[name] for name in house.types()} == expected
    assert {name: empty[name] for name in house.types()} == dict.fromkeys(expected) | {"id": 2}
    assert full["_airbyte_meta"] == {"sync_id": 42, "changes": []}
    assert (house.types()["at"], house.types()["local"]) == ("timestamp", "timestamp_ntz")

    # A wrong bound in a manifest or a footer would hide the row from its filter.
    filters = [f"{name} = {text}" for name, text in decimals.items()]
    filters += ["small = 7", "single = 0.5", "number = 1.5", "flag", "day = DATE '2024-03-05'", "Text LIKE 'a%'"]
    filters += ["at = TIMESTAMP '2024-03-05 10:20:30.123Z'", "local = TIMESTAMP_NTZ '2024-03-05 10:20:30'"]
    filters += ["address.City = 'Köln'", "lines IS NOT NULL"]
    assert house.values(f"SELECT id FROM {{t}} WHERE {' AND '.join(filters)}") == [1]
    assert house.values("SELECT id FROM {t} WHERE d38 IS NULL AND address.City IS NULL AND lines IS NULL") == [2]
    assert house.values("SELECT min(d38), max(d9), count(at) FROM {t}") == [(expected["d38"], expected["d9"], 1)]


def test_spark_needs_a_time_column_as_text(house):
    lines, fields = [record({"id": 1, "clock": "10:20:30"})], {"id": WHOLE, "clock": ddl_cases.DECLARED["clock"][0]}
    house.sync(lines, [stream(fields=fields)])
    assert scan(house.load(), "clock") == [clock(10, 20, 30)]
    # Iceberg's runtime refuses the whole table, whichever columns are asked for.
    with pytest.raises(UnsupportedOperationException, match="does not support time"):
        house.sql("SELECT id FROM {t}")
    as_text = [{"stream": "users", "column_types": ["clock=string"]}]
    house.sync(lines, [overwrite(1, fields=fields)], stream_overrides=as_text)
    assert house.read("id", "clock") == [(1, "10:20:30")]


VISIT = {"id": WHOLE, "country": TEXT, "name": TEXT, "at": STAMP}
VISITS = [
    {"id": 1, "country": "DE", "name": "Kölner Dom", "at": "2024-03-05T23:30:00-02:00"},
    {"id": -17, "country": "a/b c=d%", "name": "日本語です", "at": "1969-12-31T23:59:59.999999Z"},
    {"id": 2**40, "country": "", "name": "K", "at": "2024-03-06T00:00:00Z"},
    {"id": 4},
]


@pytest.mark.parametrize(
    "transforms",
    [
        {"country": "country", "day(at)": "days(at)"},
        {"bucket(16, id)": "bucket(16, id)", "truncate(3, name)": "truncate(3, name)"},
        {"truncate(10, id)": "truncate(10, id)", "bucket(7, name)": "bucket(7, name)", "hour(at)": "hours(at)"},
        {"month(at)": "months(at)", "bucket(5, at)": "bucket(5, at)"},
    ],
    ids=" ".join,
)
def test_partitions_are_those_that_java_computes(house, transforms):
    house.sync(map(record, VISITS), [stream(fields=VISIT)], partition_by=list(transforms))
    computed = [f"{house.catalog}.system.{java}" if "(" in java else java for java in transforms.values()]
    found = house.sql(f"SELECT _partition, {', '.join(computed)} FROM {{t}}")
    assert len(found) == len(VISITS)
    assert [tuple(row[0]) for row in found] == [row[1:] for row in found]
    for visit in VISITS[:3]:
        same = "id = {id} AND country = '{country}' AND name = '{name}' AND at = TIMESTAMP '{at}'".format(**visit)
        assert house.values(f"SELECT id FROM {{t}} WHERE {same}") == [visit["id"]]
    assert house.values("SELECT id FROM {t} WHERE country IS NULL AND name IS NULL AND at IS NULL") == [4]
    assert house.values("SELECT id FROM {t} WHERE at >= TIMESTAMP '2024-03-06 00:00:00Z'") == [1, 2**40]


@pytest.mark.parametrize("partition_by", [[], ["text"]], ids=["whole", "partitioned"])
def test_position_deletes(house, partition_by):
    def sync(*lines):
        house.sync(lines, keyed(), partition_by=partition_by)

    sync(*(change(key, 1, "a") for key in range(40)), change(0, 2, "b"))
    sync(change(1, 2, "b"), change(2, 0, "late"), change(3, 2, deleted=True))
    sync(change(1, 3), change(4, 2, "a"))
    assert house.values("SELECT DISTINCT content FROM {t}.delete_files") == [1]
    changed = [(0, 2, "b"), (1, 3, None), (2, 1, "a"), (4, 2, "a")]
    assert house.read("id", "version", "text") == changed + [(key, 1, "a") for key in range(5, 40)]
    assert house.values("SELECT id FROM {t} WHERE text = 'b'") == [0]


def test_schema_changes(house):
    def sync(data, fields, *types):
        overrides = [{"stream": "users", "column_types": list(types)}]
        house.write([record(data)], [stream(fields=fields)], stream_overrides=overrides).ok()

    def place(**fields):
        return {"type": "object", "properties": fields}

    before = {"id": WHOLE, "gone": TEXT, "price": NUMBER, "code": WHOLE, "place": place(city=TEXT)}
    first = {"id": 1, "gone": "x", "price": 1.25, "code": 7, "place": {"city": "Bonn"}}
    sync(first, before, "id=int", "price=decimal(5,2)")
    after = {"new": TEXT, "place": place(zip=WHOLE, city=TEXT), "id": WHOLE, "price": NUMBER, "code": TEXT}
    second = {"id": 2**40, "new": "y", "price": 12345.5, "code": "n", "place": {"zip": 5, "city": "Ulm"}}
    sync(second, after, "price=decimal(20,2)", "code=string")
    assert house.values("SELECT id, gone, new, price, code_long, code, place.city, place.zip FROM {t}") == [
        (1, "x", None, Decimal("1.25"), 7, None, "Bonn", None),
        (2**40, None, "y", Decimal("12345.5"), None, "n", "Ulm", 5),
    ]
    assert house.values("SELECT id FROM {t} WHERE id = 1 AND price = 1.25 AND code IS NULL") == [1]
    house.compact()
    assert house.read("id", "code_long", "code") == [(1, 7, None), (2**40, None, "n")]


@pytest.mark.parametrize("partitions", [([], []), (["text"], ["flag"])], ids=["whole", "partitioned"])
def test_an_overwrite_is_atomic_with_its_schema(house, partitions):
    house.sync(rows([1, 2], noise=1), [overwrite(1)], partition_by=partitions[0])
    fields = {"id": TEXT, "flag": {"type": "boolean"}}
    running = house.start([overwrite(2, fields=fields)], partition_by=partitions[1], rotate_interval_ms=1)
    try:
        running.send([record({"id": "a", "flag": True})])
        time.sleep(0.5)
        running.send([state(1)]).acks.get(timeout=60)
        # A spec must fit the current schema, so a new partition column shows early.
        early = dict.fromkeys(partitions[1], "boolean")
        assert (house.read("id"), house.types()) == ([1, 2], {"id": "bigint", "text": "string", **early})
        running.send([record({"id": "b"}), status()])
    finally:
        result = running.finish()
    assert not result.ok().warnings
    # The table keeps its old specs, so it keeps their columns.
    assert house.types() == {"id": "string", "flag": "boolean", **dict.fromkeys(partitions[0], "string")}
    assert house.read("id", "flag") == [("a", True), ("b", None)]
    house.compact()
    house.expire()
    assert house.read("id", "flag") == [("a", True), ("b", None)]
    house.assert_tidy()


def test_an_overwrite_of_partitions(house):
    def sync(generation, texts):
        lines = [record({"id": key, "text": text}) for key, text in texts.items()]
        house.sync(lines, [overwrite(generation)], partition_by=["text"], overwrite_scope="partition")

    sync(1, {1: "a", 2: "b", 3: None, 4: "c"})
    house.sql("INSERT INTO {t} SELECT * FROM {t} WHERE text IN ('a', 'b')")
    sync(2, {5: "b", 6: None, 7: "d"})
    house.expire()
    assert house.read("id", "text") == [(1, "a"), (1, "a"), (4, "c"), (5, "b"), (6, None), (7, "d")]
    house.assert_tidy()


# Spark and we take turns at writing.


@pytest.mark.parametrize("partition_by", [[], ["bucket(2, id)"]], ids=["whole", "partitioned"])
@pytest.mark.parametrize("granularity", ["file", "partition"])
def test_deduplication_and_maintenance_go_on_after_sparks(house, granularity, partition_by):
    versions = {}

    def put(keys, version):
        house.sync([change(key, version) for key in keys], keyed(), partition_by=partition_by)
        versions.update({key: max(version, versions.get(key, 0)) for key in keys})

    def delete(*keys):
        house.sql(f"DELETE FROM {{t}} WHERE id IN {keys}")
        for key in keys:
            del versions[key]

    def verify():
        assert house.read("id", "version") == sorted(versions.items())

    put(range(40), 5)
    put([0, *range(40, 80)], 6)
    house.set({"write.delete.mode": "merge-on-read", "write.delete.granularity": granularity})
    delete(1, 2, 3, 41, 42, 43)
    assert house.load().current_snapshot().summary["added-position-deletes"]
    # A row that Spark deleted must not beat an older version of its key.
    put([1, 4, 41, 44], 1)
    put([2, 5, 45], 7)
    verify()

    # Spark replaces our delete files with its own here, if they are for one data file each.
    delete(6, 46)
    verify()
    house.compact()
    house.call("rewrite_manifests")
    house.expire()
    put([1, 6, 7, 47], 8)
    put([8, 48], 2)
    verify()

    delete(9, 47, 49)
    house.set({"history.expire.max-snapshot-age-ms": "1"})
    for turn in range(12):
        put([10 + turn, 50 + turn, *range(100 + 4 * turn, 104 + 4 * turn)], 9)
    verify()
    table = house.load()
    assert len(table.snapshots()) <= 2
    assert len(list(table.scan().plan_files())) < 10 * (2 if partition_by else 1)
    house.assert_tidy()

    # This rewrites the files that have delete files of both writers.
    put(range(10, 75), 10)
    verify()
    house.assert_tidy()


def test_sparks_expiry_removes_what_we_replaced(house):
    for turn in range(12):
        house.sync([change(key, turn) for key in (0, 1, 10 + turn)], keyed())
    assert "replace" in house.values("SELECT operation FROM {t}.snapshots")
    house.call("rewrite_position_delete_files", "options => map('rewrite-all', 'true')")
    house.expire()
    assert house.read("id", "version") == [(0, 11), (1, 11), *((10 + turn, turn) for turn in range(12))]
    house.assert_tidy()


def test_a_table_that_spark_created(house):
    house.sql(f"CREATE NAMESPACE IF NOT EXISTS {house.catalog}.public")
    house.sql(
        "CREATE TABLE {t} (note string, version int, id bigint NOT NULL, text string, at timestamp) USING iceberg "
        "PARTITIONED BY (bucket(4, id), days(at))"
    )
    house.sql("INSERT INTO {t} VALUES ('n', 1, 1, 'a', NULL), ('n', 5, 2, 'b', NULL), ('n', 1, 3, 'c', NULL)")
    spec, streams = house.load().spec(), keyed(fields=CHANGES | {"at": STAMP})
    moved = record({"id": 1, "version": 2, "text": "moved", "at": "2024-03-05T23:59:59Z"})
    result = house.write([moved, change(2, 4, "late"), change(3, 2, deleted=True), change(4, 1, "new")], streams)
    assert "id was required, and is made optional" in result.ok().warnings
    expected = [(1, "moved", None), (2, "b", "n"), (4, "new", None)]
    assert house.read("id", "text", "note") == expected
    assert scan(house.load(), "at")[0] == datetime(2024, 3, 5, 23, 59, 59, tzinfo=UTC)
    assert house.values("SELECT text FROM {t} WHERE id = 1 AND at < TIMESTAMP '2024-03-06 00:00:00Z'") == ["moved"]
    assert house.load().spec() == spec

    house.sync([change(None, 1, "keyless")], streams)
    expected.append((None, "keyless", None))
    house.compact()
    assert house.read("id", "text", "note") == expected


@pytest.mark.parametrize(
    "layouts",
    [[[], ["text"], ["bucket(4, id)", "text"], ["bucket(8, id)"]], [[], ["text"], [], ["text"]]],
    ids=["onward", "back"],
)
def test_a_changed_partition_by(house, layouts):
    for turn, partition_by in enumerate(layouts):
        keys = range(10 * turn, 10 * turn + 11)
        house.sync([change(key, turn, "ab"[key % 2]) for key in keys], keyed(), partition_by=partition_by)
        assert len(house.load().spec().fields) == len(partition_by)
    expected = [(key, min(key // 10, 3)) for key in range(41)]
    assert house.read("id", "version") == expected
    assert house.values("SELECT id FROM {t} WHERE text = 'a' AND id IN (10, 20, 21, 30, 40)") == [10, 20, 30, 40]
    house.compact()
    assert house.read("id", "version") == expected


def test_a_return_to_an_earlier_schema(house):
    house.sync(rows([1]), [overwrite(1)])
    house.sync(rows([2]), [overwrite(2, fields={"id": WHOLE, "text": TEXT, "more": TEXT})])
    house.sync(rows([3]), [overwrite(3)])
    assert (house.read("id"), house.types()) == ([3], {"id": "bigint", "text": "string"})


def test_a_column_is_made_optional_again(house):
    """It makes an earlier schema current. Java does not count a known schema or spec as the last one added."""
    house.sync(rows([1]))
    # Spark's SQL cannot make a column required.
    table = house.spark._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(
        house.spark._jsparkSession, f"{house.catalog}.{house.name}"
    )
    table.updateSchema().allowIncompatibleChanges().requireColumn("id").commit()
    assert "is made optional" in house.write(rows([None])).ok().warnings
    assert house.read("id") == [1, None]


def test_a_partition_column_gives_way_to_one_of_a_new_type(house):
    house.sync(rows([1], noise=1), [overwrite(1)], partition_by=["text"])
    fields = {"id": WHOLE, "text": WHOLE}
    for generation in (2, 3):
        lines = [record({"id": generation, "text": 7})]
        result = house.write(lines, [overwrite(generation, fields=fields)], partition_by=["text"])
        assert ("as text_string" in result.ok().warnings) == (generation == 2)
        assert house.read("id", "text_1", "text_string") == [(generation, 7, None)]
    assert house.values("SELECT id FROM {t} WHERE text_1 = 7") == [3]
    house.sql("DELETE FROM {t} WHERE id = 3")
    house.expire()
    assert house.read("id") == []
    house.assert_tidy()


def test_a_resumed_overwrite_outlives_sparks_maintenance(house):
    house.sync(rows([1, 2]), [overwrite(1)])
    first = house.write([*rows([3, 4]), state(2), *rows([99]), status("INCOMPLETE")], [overwrite(2)], complete=False)
    assert len(first.states) == 1
    house.compact()
    house.expire()
    assert house.read("id") == [1, 2]
    house.sync(rows([5]), [overwrite(2)])
    assert house.read("id") == [3, 4, 5]
    house.expire()
    # A retry after publishing adds to the table.
    house.sync([], [overwrite(2)])
    assert (house.read("id"), list(house.load().refs())) == ([3, 4, 5], ["main"])
    house.assert_tidy()


# What takes a catalog server.


@ONLY_REST
@pytest.mark.parametrize("mode", ["append", "append_dedup"])
def test_four_writers_at_once(house, mode):
    def write(writer):
        for turn in range(6):
            lines = [change(key, 4 * turn + writer) for key in (0, 100 * (writer + 1) + turn)]
            house.sync(lines, keyed(mode))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    shared = [(0, version) for version in (range(24) if mode == "append" else [23])]
    own = [(100 * (writer + 1) + turn, 4 * turn + writer) for writer in range(4) for turn in range(6)]
    assert house.read("id", "version") == shared + own
    house.assert_tidy()


@ONLY_REST
def test_check_leaves_nothing_behind(house):
    assert house.lake.check(**house.options)["status"] == "SUCCEEDED"
    assert (house.client.list_namespaces(), house.lake.keys()) == ([], [])


def test_consume_is_exactly_once_after_sparks_compaction_and_expiry(house, flow, broker):
    house.name = f"default.{flow.topic.name}"

    def drain():
        assert not flow.drain(**house.options).ok().warnings

    for start in (0, 10):
        flow.topic.send(events(range(start, start + 10)))
        drain()
    house.compact()
    house.expire()
    # Now only the table's properties know how far we came.
    eventually(lambda: not flow.members())
    broker.admin.delete_consumer_groups([flow.group])[flow.group].result()
    flow.topic.send(events(range(20, 30)))
    drain()
    assert house.read("id") == list(range(30))


def test_the_statements_of_ddl_run_as_printed(house):
    streams = [stream(), stream("Order items", namespace=None)]
    house.sync([*rows([1]), *rows([2], "Order items", None)], streams)
    # Spark keeps a catalog for the session, and the statements always give it the same name.
    session = house.spark.newSession()
    printed = ddl_cases.statements(ddl_cases.script(house.lake, "spark", streams, **house.options))
    if house.client:
        # The script's comment leaves the store's endpoint and credentials to the user.
        catalog = printed[0].split()[1]
        for name, value in file_io(house.lake.minio).items():
            session.conf.set(f"{catalog}.{name}", value)
    results = [(statement, session.sql(statement).collect()) for statement in printed]
    assert [[row.id for row in found] for statement, found in results if statement.startswith("SELECT")] == [[1], [2]]
