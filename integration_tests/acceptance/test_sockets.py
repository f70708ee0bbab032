"""Socket mode: the test plays the source, which listens, and sends records and states in any order."""

import json
import socket
import tempfile
import time
from pathlib import Path

import pytest

from common import counts, failure_type
from harness import descriptor, overwrite, record, rows, state, status, stream


@pytest.fixture
def folder():
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def start(lake, folder, streams=None, count=2, mapping=None, env=None, **options):
    paths = [folder / f"{number}.sock" for number in range(count)]
    (folder / "mapping.json").write_text(json.dumps(mapping or {}))
    env = {
        "DATA_CHANNEL_MEDIUM": "SOCKET",
        "DATA_CHANNEL_FORMAT": "JSONL",
        "DATA_CHANNEL_SOCKET_PATHS": ",".join(map(str, paths)),
        "NAMESPACE_MAPPING_PATH": str(folder / "mapping.json"),
        "WORKER_JOB_ID": "1",
    } | (env or {})
    return lake.start(streams, env=env, **options), paths


def accept(path):
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        listener.settimeout(30)
        return listener.accept()[0]


def send(connection, lines):
    connection.sendall("".join(line + "\n" for line in lines).encode())


def sync(lake, folder, lanes, streams=None, **options):
    """Each socket opens only once the one before it has closed."""
    running, paths = start(lake, folder, streams, len(lanes), **options)
    for path, lines in zip(paths, lanes, strict=True):
        with accept(path) as connection:
            send(connection, lines)
    return running.finish()


def part(partition, ids, name="users"):
    return [record({"id": id}, name, partition_id=partition) for id in ids]


def counted(id, partition, count, name="users"):
    return state(id, name, id=id, partition_id=partition, sourceStats={"recordCount": float(count)})


def test_a_state_waits_for_its_records_and_for_the_state_before_it(lake, folder):
    running, paths = start(lake, folder, rotate_interval_ms=100)
    with accept(paths[0]) as first, accept(paths[1]) as second:
        send(first, ["", counted(2, "b", 1), *part("b", [3]), counted(1, "a", 2), *part("a", [1])])
        while not lake.keys():
            time.sleep(0.05)
        time.sleep(0.5)
        assert running.acks.empty()
        send(second, part("a", [2]))
        echoes = [running.acks.get(timeout=20) for _ in range(2)]
        assert lake.ids() == [1, 2, 3]
    running.finish().ok()
    assert [(echo["id"], echo["committedRecordsCount"]) for echo in echoes] == [(1, 2), (2, 3)]
    assert echoes[1]["committedBytesCount"] == sum(map(len, [*part("a", [1, 2]), *part("b", [3])]))


def test_streams_count_apart_even_under_one_partition_id(lake, folder):
    lanes = [[counted(1, "a", 2), counted(1, "a", 1, "pets"), *part("a", [1, 2], "pets")], part("a", [3])]
    result = sync(lake, folder, lanes, [stream(), stream("pets")])
    assert "STATE 1 of stream public.users has only 1 of its 2 records" in result.failed()
    assert [echo["stream"]["stream_descriptor"]["name"] for echo in result.states] == ["pets"]


def test_a_global_state_counts_the_partitions_of_its_streams(lake, folder):
    def message(id, count, partitions):
        entries = [
            {"stream_descriptor": descriptor(name, "public"), "stream_state": {"n": 1}, "partition_id": partition}
            for name, partition in zip(["users", "pets"], partitions, strict=True)
        ]
        body = {"type": "GLOBAL", "id": id, "partition_id": f"g{id}", "sourceStats": {"recordCount": count}}
        return json.dumps({"type": "STATE", "state": body | {"global": {"shared_state": {}, "stream_states": entries}}})

    records = [*part("u", [1, 2]), *part("p", [3], "pets"), *part("g2", [4], "pets")]
    result = sync(lake, folder, [[message(2, 1, "up"), message(1, 3, "up")], records], [stream(), stream("pets")]).ok()
    totals = [[entry["committedRecordsCount"] for entry in echo["global"]["stream_states"]] for echo in result.states]
    assert (counts(result), totals) == ([3, 1], [[2, 1], [2, 2]])
    assert result.states[0]["global"]["shared_state"] == {} and not result.warnings


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ([*part("a", [1]), counted(1, "a", 2)], "has only 1 of its 2 records"),
        ([*part("b", [1]), counted(2, "b", 1)], "STATE 1 of stream public.users never came"),
    ],
)
def test_a_missing_record_or_state_fails_the_sync_and_deletes_nothing(lake, folder, lines, problem):
    lake.write(rows([0]), [overwrite(2)]).ok()
    result = sync(lake, folder, [[status()], lines], [overwrite(3)])
    assert problem in result.failed() and failure_type(result) == "transient_error"
    assert not result.states and lake.ids() == [0]


def test_an_overwrite_fails_if_a_partition_is_cut_off_with_its_state(lake, folder):
    lake.write(rows([0]), [overwrite(2)]).ok()
    lanes = [[*part("a", [1]), counted(1, "a", 1), status()], part("b", [2])]
    assert "whose STATE never came" in sync(lake, folder, lanes, [overwrite(3)]).failed()
    assert 0 in lake.ids()


@pytest.mark.parametrize(
    "odd", [state(1), state(1, id=1), state(1, id=1, sourceStats={"recordCount": 2}), counted(1, "a", 1)]
)
def test_a_state_that_cannot_be_matched_is_echoed_at_the_end_with_a_warning(lake, folder, odd):
    partition = "a" if "partition_id" in odd else None
    result = sync(lake, folder, [[*part(partition, [1, 2]), odd]]).ok()
    assert len(result.states) == 1 and lake.ids() == [1, 2]
    assert "only when the input has ended" in result.warnings


def test_a_bad_line_is_named_with_its_socket(lake, folder):
    assert f"line 2 on {folder}/1.sock" in sync(lake, folder, [[], ["", '{"type":"REC']]).failed()


def test_overrides_and_keys_use_the_mapped_names(lake, folder):
    mapping = {"namespaceDefinitionType": "destination", "streamPrefix": "pg_"}
    overrides = [{"stream": "pg_users", "s3_path_format": "own/${NAMESPACE}/${STREAM_NAME}/"}]
    lanes = [[*part("a", [1]), counted(1, "a", 1)]]
    (echo,) = sync(lake, folder, lanes, mapping=mapping, stream_overrides=overrides).ok().states
    assert echo["stream"]["stream_descriptor"] == descriptor("users", "public")
    assert lake.ids("d/own/pg_users/") == [1]


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"env": {"DATA_CHANNEL_FORMAT": "PROTOBUF"}}, "JSONL"),
        ({"env": {"DATA_CHANNEL_SOCKET_PATHS": " , "}}, "names no socket"),
        ({"env": {"DATA_CHANNEL_SOCKET_PATHS": "/" + "long" * 40}}, "cannot be used"),
        ({"env": {"NAMESPACE_MAPPING_PATH": "/nowhere.json"}}, "NAMESPACE_MAPPING_PATH"),
        ({"env": {"NAMESPACE_MAPPING_PATH": ""}}, "namespace-mapping.json"),
        ({"mapping": {"namespaceDefinitionType": "other"}}, "customformat"),
        (
            {"mapping": {"namespaceDefinitionType": "destination"}, "streams": [stream(), stream(namespace="other")]},
            "maps to the same namespace",
        ),
    ],
)
def test_a_bad_setup_is_refused(lake, folder, options, word):
    result = start(lake, folder, **options)[0].finish()
    assert word in result.failed() and failure_type(result) == "config_error"


def test_large_states_that_wait_for_their_records_stay_within_the_memory_limit(lake, folder):
    def large(id):
        message = json.loads(counted(id, f"p{id}", 1))
        message["state"]["stream"]["stream_state"]["padding"] = f"{id:05}" * 20_000
        return json.dumps(message)

    ids = range(1, 2001)
    lanes = [map(large, ids), [line for id in ids for line in part(f"p{id}", [id])]]
    result = sync(lake, folder, lanes, memory_limit_mb=128).ok()
    assert result.peak_mib <= 160 and lake.ids() == list(ids)
    assert [echo["stream"]["stream_state"]["padding"][-5:] for echo in result.states] == [f"{id:05}" for id in ids]


def test_long_lines_that_are_half_read_on_every_socket_stay_within_the_memory_limit(lake, folder):
    running, paths = start(lake, folder, count=24, memory_limit_mb=128)
    connections = list(map(accept, paths))
    lines = [record({"id": id, "text": f"{id:02}" * 4_000_000}).encode() for id in range(len(paths))]
    for connection, line in zip(connections, lines, strict=True):
        connection.sendall(line[:-10])
    # The last line of a socket needs no line break.
    for connection, line in zip(connections, lines, strict=True):
        with connection:
            connection.sendall(line[-10:])
    assert running.finish().ok().peak_mib <= 160
    assert {row["id"]: row["text"] for row in lake.read()} == {id: f"{id:02}" * 4_000_000 for id in range(24)}
