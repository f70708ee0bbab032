"""A config of Confluent's S3 sink gives the keys, the cuts and the side files that it gave there."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from broker import Broker
from connectors import AS_AVRO, AS_BYTES, AS_JSON, AS_PARQUET, BYTES, CREDENTIALS, Connector, partitioner, transforms
from consumers import QUICKLY, TOLERANT
from harness import clean_environment
from schema_registry import avro_record

# 2024-01-15T10:00:00Z
MORNING = 1705312800000
KEYS = {"store.kafka.keys": "true"}
HEADERS = {"store.kafka.headers": "true"}
OLD = avro_record({"id": "long"})
NEW = avro_record({"id": "long", "added": (["null", "string"], None)})


def ids(numbers):
    return [{"id": number} for number in numbers]


def send_at(connector, minutes):
    for minute in minutes:
        connector.topic.send(ids([minute]), timestamp=MORNING + minute * 60_000)


def test_a_takeover_goes_on_from_the_connectors_offset(connector):
    connector.topic.send(ids(range(8))).reset(connector.flow.group, 2)
    assert not connector.drain({"flush.size": "3", "s3.compression.type": "gzip"}).ok().warnings
    name = connector.topic.name
    assert connector.full_keys() == [f"topics/{name}/partition=0/{name}+0+000000000{n}.json.gz" for n in (2, 5)]
    assert connector.rows() == ids(range(2, 8))


@pytest.mark.parametrize(
    "settings, key",
    [
        ({**AS_PARQUET}, "topics/T/partition=0/T+0+0.snappy.parquet"),
        ({**AS_PARQUET, "parquet.codec": "none", "topics.dir": ""}, "T/partition=0/T+0+0.parquet"),
        ({**AS_AVRO, "avro.codec": "deflate", "topics.dir": "a/b/"}, "a/b/T/partition=0/T+0+0.avro"),
        (
            {"directory.delim": "_", "file.delim": "#", "filename.offset.zero.pad.width": 3},
            "topics_T_partition=0_T#0#000.json",
        ),
        ({"s3_path_format": "own/", "format": "JSONL"}, "topics/own/T+0+0.jsonl.gz"),
        (
            partitioner("TimeBased", path_format="MMMM/'MMMM'/", locale="de-DE", timestamp_extractor="Record"),
            "topics/T/Jan/MMMM/T+0+0.json",
        ),
        (
            partitioner("TimeBased", path_format="MMMM", locale="de", timestamp_extractor="Record"),
            "topics/T/Januar/T+0+0.json",
        ),
        (
            partitioner(
                "Field",
                partition_field_name="id",
                path_format="n=${id}/year=YYYY/month=MM",
                timestamp_extractor="Record",
            ),
            "topics/T/n=0/year=2024/month=01/T+0+0.json",
        ),
        (
            partitioner(
                "Field", partition_field_name="id", path_format="${id}/raw/'w'ww", timestamp_extractor="Record"
            ),
            "topics/T/0/raw/w03/T+0+0.json",
        ),
        (
            transforms(r=("RegexRouter", {"regex": "t(.*)", "replacement": "routed"})),
            "topics/routed/partition=0/T+0+0.json",
        ),
    ],
)
def test_keys(connector, settings, key):
    send_at(connector, [0])
    connector.drain(settings).ok()
    (found,) = connector.full_keys()
    assert found.replace(connector.topic.name, "T").replace("0000000000", "0") == key
    assert connector.rows() == ids([0])


def test_flush_size_counts_a_partitions_files_together(connector, registry):
    schema = avro_record({"id": "long", "r": "string"})
    connector.topic.send(registry.avro(connector.topic.name, schema, *({"id": n, "r": "ab"[n % 2]} for n in range(8))))
    connector.drain(
        registry.converter(), AS_PARQUET, {"flush.size": "4"}, partitioner("Field", partition_field_name="r")
    ).ok()
    assert connector.keys() == [f"r={r}/T+0+{n}.snappy.parquet" for r, n in [("a", 0), ("a", 4), ("b", 1), ("b", 5)]]


def test_a_fields_folder_is_escaped_and_names_a_null(connector):
    values = ["a b/c", None, "", ["list"]]
    connector.topic.send({"in": {"r": value}, "paid": True} for value in values)
    consumer = connector.drain(partitioner("Field", partition_field_name="in.r, paid"), TOLERANT).ok()
    assert sorted(connector.keys()) == sorted(
        f"in.r={value}/paid=true/T+0+{n}.json" for n, value in enumerate(["a b%2Fc", "null", ""])
    )
    assert "offset 3: its field in.r is a list" in consumer.warnings and "became null in the path" in consumer.warnings


@pytest.mark.parametrize(
    "settings, files",
    [
        ({}, [(15, 0), (16, 2)]),
        ({"rotate.interval.ms": "86400000"}, [(15, 0), (15, 3), (16, 2), (16, 4)]),
        ({"rotate.interval.ms": "1800000", "rotate.file.on.partition.change": "false"}, [(15, 0), (15, 3), (16, 2)]),
    ],
)
def test_local_hours_and_a_late_record(connector, settings, files):
    send_at(connector, [0, 29, 30, 1, 31])
    connector.drain(
        partitioner("Hourly", locale="en", timezone="Asia/Kolkata", timestamp_extractor="Record"), settings
    ).ok()
    assert connector.keys() == [f"year=2024/month=01/day=15/hour={hour}/T+0+{n}.json" for hour, n in files]


def test_rotation_by_the_records_own_time(connector):
    send_at(connector, [0, 5, 10, 11, 25])
    connector.drain(partitioner("Daily", timestamp_extractor="Record"), {"rotate.interval.ms": "600000"}).ok()
    assert connector.keys() == [f"year=2024/month=01/day=15/T+0+{n}.json" for n in (0, 2, 4)]


def test_a_time_from_a_field_and_a_bad_one(connector):
    times = [MORNING, str(MORNING), "2024-01-15T03:00:00-07:00", -1, "soon", 0]
    connector.topic.send({"timestamp": value} for value in times)
    said = connector.drain(partitioner("Hourly", timezone="UTC", timestamp_extractor="RecordField")).failed()
    assert "offset 4: its field timestamp is missing, or holds no time" in said
    assert connector.keys() == [
        "year=1970/month=01/day=01/hour=00/T+0+3.json",
        "year=2024/month=01/day=15/hour=10/T+0+0.json",
    ]


def test_a_message_with_no_timestamp_has_no_folder_of_confluents_and_a_warning_in_ours(connector):
    connector.topic.send(ids([1]), timestamp=-1)
    by_hour = partitioner("Hourly", timestamp_extractor="Record")
    assert "offset 0: it has no timestamp for its folder" in connector.drain(by_hour).failed()
    consumer = connector.drain(by_hour, {"s3_path_format": "${TIME:yyyy}/"}).ok()
    assert "1 value for ${TIME:...} became the time of reading" in consumer.warnings


def test_raw_bytes_with_offset_tags(connector):
    connector.topic.send([b"\x00one", b"", b"two"])
    tags = {"s3.object.tagging": "true", "s3.object.tagging.key.value.pairs": "team:data"}
    connector.drain(AS_BYTES, BYTES, tags, {"format.bytearray.separator": "\\r\\n"}).ok()
    (key,), lake = connector.full_keys(), connector.lake
    assert key.endswith(".bin") and lake.body(key) == b"\x00one\r\n\r\ntwo\r\n"
    found = {tag["Key"]: tag["Value"] for tag in lake.s3.get_object_tagging(Bucket=lake.bucket, Key=key)["TagSet"]}
    assert found == {"startOffset": "0", "endOffset": "2", "recordCount": "3", "team": "data"}


PAIRS = [{"key": "h", "value": "007"}, {"key": "h", "value": None}]


@pytest.mark.parametrize(
    "layout, ending, key, headers",
    [
        (AS_AVRO, "avro", "k", PAIRS),
        (AS_JSON, "json", "k", {"headers": PAIRS}),
        (AS_PARQUET, "snappy.parquet", {"key": "k"}, {"headers": PAIRS}),
    ],
)
def test_key_and_header_files(connector, layout, ending, key, headers):
    connector.topic.send(ids([1]), key=b"k", headers=[("h", b"007"), ("h", None)])
    formats = {f"{part}.format.class": layout["format.class"] for part in ("keys", "headers")}
    assert "Stored 1 record in 3 files" in connector.drain(KEYS, HEADERS, formats).ok().log
    assert connector.keys() == [f"partition=0/T+0+0.{end}" for end in (f"headers.{ending}", "json", f"keys.{ending}")]
    assert connector.rows() == [headers, {"id": 1}, key]


def test_key_files_stay_in_step_through_schemas_sizes_and_bad_records(connector, registry):
    name, wide = connector.topic.name, avro_record({"id": "long", "text": "bytes"})
    for n in range(60):
        (value,) = registry.avro(name, wide if n % 3 else OLD, {"id": n, "text": bytes(100_000)})
        (key,) = registry.avro(name, avro_record({"id": "long"}, "Key"), {"id": n}, part="key")
        connector.topic.send([value], key=None if n == 7 else key)
    settings = {**registry.converter(), **registry.converter(part="key"), "max_file_size_mb": 1}
    assert "offset 7: it has no key" in connector.drain(settings, AS_AVRO, KEYS, TOLERANT).ok().warnings
    files = dict(zip(connector.keys(), connector.contents(), strict=True))
    values = {key: [row["id"] for row in rows] for key, rows in files.items() if ".keys." not in key}
    assert len(values) > 4 and len(files) == 2 * len(values)
    assert sorted(n for numbers in values.values() for n in numbers) == [n for n in range(60) if n != 7]
    assert all(files[key.replace(".avro", ".keys.avro")] == ids(numbers) for key, numbers in values.items())


@pytest.mark.parametrize("taken", ["json", "keys.avro"])
def test_a_file_and_its_siblings_leave_a_taken_name_together(connector, taken):
    name, lake = connector.topic.name, connector.lake
    connector.topic.send(ids([1]), key=b"k", headers=[("h", b"v")])
    lake.s3.put_object(Bucket=lake.bucket, Key=f"topics/{name}/partition=0/{name}+0+0000000000.{taken}", Body=b"")
    connector.drain(KEYS, HEADERS).ok()
    ours = [f"partition=0/T+0+0000000000-1.{end}" for end in ("headers.avro", "json", "keys.avro")]
    assert connector.keys() == [*ours, f"partition=0/T+0+0.{taken}"]


def test_written_tombstones(connector):
    for key, value in [(b"a", {"id": 1}), (b"b", None), (b"c", {"id": 2})]:
        connector.topic.send([value], key=key)
    connector.drain(KEYS, {"behavior.on.null.values": "write", "keys.format.class": AS_JSON["format.class"]}).ok()
    assert connector.keys() == ["partition=0/T+0+0.json", "partition=0/T+0+0.keys.json", "tombstone/T+0+1.keys.json"]
    assert connector.contents() == [ids([1, 2]), ["a", "c"], ["b"]]


def test_a_tombstone_stops_it_unless_ignored_and_then_goes_to_the_dead_letter_topic(connector, broker):
    connector.topic.send([{"id": 1}, None, {"id": 2}], key=b"k", headers=[("h", b"v")], timestamp=MORNING)
    assert "offset 1: it is a tombstone, and behavior.on.null.values is fail" in connector.drain().failed()
    letters = connector.topic.name + "-dead"
    connector.drain(TOLERANT, {"behavior.on.null.values": "ignore", "errors.deadletterqueue.topic.name": letters}).ok()
    found = [(one.key(), one.value(), one.headers(), one.timestamp()[1]) for one in broker.messages(letters)]
    assert found == [(b"k", None, [("h", b"v")], MORNING)] and connector.rows() == ids([1, 2])


def test_dead_letters_go_to_the_producers_brokers(connector, broker, tmp_path):
    connector.topic.send([b"{", {"id": 1}])
    other = Broker(tmp_path)
    try:
        settings = {
            "errors.deadletterqueue.topic.name": (letters := connector.topic.name + "-dead"),
            "producer.override.bootstrap.servers": other.addresses["OPEN"],
        }
        assert "-dead would be created" in " ".join(check(connector, TOLERANT, settings)[1].split())
        connector.drain(TOLERANT, settings).ok()
        assert [letter.value() for letter in other.messages(letters)] == [b"{"]
        assert letters not in broker.admin.list_topics(timeout=30).topics
    finally:
        other.stop()


def alternate(connector, registry, count, first=OLD, second=NEW):
    old, new = (
        registry.avro(connector.topic.name, schema, *({"id": n, "added": "x"} for n in range(count)))
        for schema in (first, second)
    )
    return [new[n] if n % 2 else old[n] for n in range(count)]


@pytest.mark.parametrize("second", [NEW, avro_record({"id": "long"}, "Refund")], ids=["versions", "names"])
def test_schemas_that_take_turns_get_one_file_each(connector, registry, second):
    """Confluent's report 412."""
    connector.topic.send(alternate(connector, registry, 10_000, second=second))
    connector.drain(registry.converter(), AS_PARQUET, {"flush.size": 10_000}).ok()
    assert [len(file) for file in connector.contents()] == [5000, 5000]


@pytest.mark.parametrize("layout", [AS_AVRO, AS_PARQUET, AS_JSON], ids=["avro", "parquet", "json"])
@pytest.mark.parametrize("mode", ["BACKWARD", "FULL", "FORWARD"])
def test_compatibility_projects_onto_the_open_files_version(connector, registry, layout, mode):
    connector.topic.send(alternate(connector, registry, 6))
    consumer = connector.drain(registry.converter(), layout, {"schema.compatibility": mode}).ok()
    if mode == "FORWARD":
        assert connector.contents() == [ids(range(6))] and "3 values had to be dropped" in consumer.warnings
    else:
        later = [{"id": n, "added": "x" if n % 2 else None} for n in range(1, 6)]
        assert connector.contents() == [ids([0]), later] and not consumer.warnings


def test_each_cut_starts_afresh_with_the_next_records_version(connector, registry):
    old, new = alternate(connector, registry, 2)
    connector.topic.send([old, new, new, new])
    connector.drain(registry.converter(), {"schema.compatibility": "FORWARD", "flush.size": 2}).ok()
    assert connector.contents() == [ids([0, 1]), [{"id": 1, "added": "x"}] * 2]


def test_a_new_schema_starts_the_count_again(connector, registry):
    old, new = alternate(connector, registry, 2)
    connector.topic.send([old] * 2 + [new] * 4)
    connector.drain(registry.converter(), {"flush.size": 3}).ok()
    assert connector.keys() == [f"partition=0/T+0+{n}.json" for n in (0, 2, 5)]


def test_a_new_schema_starts_the_interval_again(connector, registry):
    old, new = alternate(connector, registry, 2)
    for value, minute in [(old, 0), (new, 8), (new, 11), (new, 19)]:
        connector.topic.send([value], timestamp=MORNING + minute * 60_000)
    daily = partitioner("Daily", timestamp_extractor="Record")
    connector.drain(registry.converter(), daily, {"rotate.interval.ms": 600_000}).ok()
    assert connector.keys() == [f"year=2024/month=01/day=15/T+0+{n}.json" for n in (0, 1, 3)]


def test_a_new_schema_in_one_folder_lets_no_other_pass_flush_size(connector, registry):
    for schema, folder in [(OLD, 2), (OLD, 2), (OLD, 1), (NEW, 1)] + [(OLD, 2)] * 4:
        connector.topic.send(registry.avro(connector.topic.name, schema, {"id": folder}))
    connector.drain(registry.converter(), partitioner("Field", partition_field_name="id"), {"flush.size": 4}).ok()
    assert [len(file) for file in connector.contents()] == [1, 1, 2, 4]


def test_kills_leave_each_record_once_with_its_key(new_flow):
    connector = Connector(new_flow(2))
    settings = {**KEYS, **QUICKLY, "flush.size": 7, **partitioner("Field", partition_field_name="kind")}
    for start in range(0, 200, 50):
        consumer = connector.start(settings).has_read()
        for n in range(start, start + 50):
            connector.topic.send([{"id": n, "kind": n % 3}], key=str(n), partition=n % 2)
        time.sleep(0.05)
        consumer.signal(signal.SIGKILL).process.wait()
    connector.drain(settings).ok()
    files = dict(zip(connector.keys(), connector.contents(), strict=True))
    values = {key: [str(row["id"]) for row in rows] for key, rows in files.items() if key.endswith(".json")}
    assert sorted(int(n) for numbers in values.values() for n in numbers) == list(range(200))
    assert all(files[key.replace(".json", ".keys.avro")] == numbers for key, numbers in values.items())


def check(connector, *settings):
    command = [os.environ["CONNECTOR"], "check", "--output", "text", *connector.files(*settings)]
    done = subprocess.run(command, env=clean_environment() | CREDENTIALS, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def test_check_says_what_each_setting_became(connector, registry):
    status, said = check(connector, registry.converter(), partitioner("Daily"), {"tasks.max": 3, "s3.bukket": "x"})
    assert status == 0, said
    for line in [
        "topics.dir becomes s3_bucket_path = topics",
        "becomes s3_path_format = ${STREAM_NAME}/${TIME:'year'=YYYY'/month'=MM'/day'=dd}/",
        "timestamp.extractor becomes timestamp_extractor = Wallclock",
        "flush.size becomes a limit of 1000 records",
        "are ignored: tasks.max, storage.class",
        "s3.bukket is unknown",
        "The Schema Registry for values answers",
    ]:
        assert line in " ".join(said.split())
    registry.is_down = True
    status, said = check(connector, registry.converter())
    assert status == 1 and "value.converter.schema.registry.url" in said


def test_an_error_in_a_path_leads_to_confluents_setting(connector):
    status, said = check(connector, partitioner("TimeBased", path_format="year=YYYY"))
    assert status == 1 and "comes from partitioner.class with its options" in " ".join(said.split())


def test_the_example_runs_once_it_has_our_addresses(new_flow, registry, tmp_path):
    flow = new_flow()
    schema = avro_record({"id": "long", "email": "string"})
    flow.topic.send(registry.avro(flow.topic.name, schema, {"id": 1, "email": "a@b.c"}), timestamp=1709634030123)
    ours = {
        "localhost:9092": flow.topic.broker.addresses["OPEN"],
        "http://localhost:8081": registry.url,
        "http://localhost:9000": flow.lake.minio.url,
        '"orders"': f'"{flow.topic.name}"',
        '"lake"': f'"{flow.lake.bucket}"',
    }
    for name in ["confluent.json", "worker.properties"]:
        text = (Path(__file__).parents[2] / "examples/kafka" / name).read_text()
        (tmp_path / name).write_text(re.sub("|".join(ours), lambda found: ours[found[0]], text))
    arguments = ["--config", "confluent.json", "--worker", "worker.properties", "--until-end"]
    assert not flow.run(*arguments, env=CREDENTIALS).ok().warnings
    assert Connector(flow).keys() == ["year=2024/month=03/day=05/hour=10/T+0+0.snappy.parquet"]
    assert Connector(flow).rows() == [{"id": 1, "email": ""}]
