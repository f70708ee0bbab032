"""`write --save-state` keeps the echoed states for the source's next `--state`."""

import json

import pytest

from common import failure_type, without_ids
from harness import descriptor, overwrite, rows, state, stream


@pytest.fixture
def path(tmp_path):
    (tmp_path / "states").mkdir()
    return tmp_path / "states/state.json"


def saving(path):
    return {"flags": ["--save-state", path]}


def cursors(path):
    entries = [saved["stream"] for saved in json.loads(path.read_text())]
    return {entry["stream_descriptor"]["name"]: entry["stream_state"]["cursor"] for entry in entries}


def message(body):
    return json.dumps({"type": "STATE", "state": body})


def test_it_merges_the_latest_echoes_with_what_the_file_held(lake, path):
    streams = [stream(), stream("plans")]
    lines = [*rows([1]), state(1), state(2, id=5, sourceStats={"recordCount": 0}), state(7, "plans")]
    assert len(lake.write(lines, streams, **saving(path)).ok().states) == 3
    assert json.loads(path.read_text()) == [json.loads(line)["state"] for line in [state(2), state(7, "plans")]]
    lines = [*rows([2]), state(3), *rows([3]), '{"type":"RECORD",', state(4)]
    lake.write(lines, streams, complete=False, **saving(path)).failed()
    assert cursors(path) == {"users": 3, "plans": 7} and list(path.parent.iterdir()) == [path]


def test_a_state_is_saved_once_its_records_are_stored_and_survives_a_kill(lake, path):
    running = lake.start(flush_size=2, **saving(path)).send([*rows([1, 2]), state(1), *rows([3]), state(2)])
    running.acks.get(timeout=30)
    running.process.kill()
    running.finish()
    assert cursors(path) == {"users": 1} and lake.ids() == [1, 2]


def test_numbers_keep_their_digits(lake, path):
    lake.write([state(1).replace('"cursor": 1', '"cursor": 123456789012345678901234567890.10')], **saving(path)).ok()
    assert "123456789012345678901234567890.10" in path.read_text()


@pytest.mark.parametrize("entry", [overwrite(2), without_ids(), stream() | {"sync_mode": "full_refresh"}])
def test_a_stream_that_must_be_read_from_its_start_keeps_no_state(lake, path, entry):
    result = lake.write([*rows([1]), state(2), state(7, "plans")], [entry, stream("plans")], **saving(path)).ok()
    assert cursors(path) == {"plans": 7} and "No state is saved" in result.logs


RESUMED_OVERWRITE = without_ids() | {"sync_mode": "incremental"}


@pytest.mark.parametrize(
    ("held", "entry"), [([json.loads(state(1))["state"]], without_ids()), ({"users": 1}, RESUMED_OVERWRITE)]
)
def test_an_overwrite_whose_source_was_given_a_state_is_refused(lake, path, held, entry):
    lake.write(rows([1, 2])).ok()
    path.write_text(json.dumps(held))
    assert "has a state for stream public.users" in lake.write(rows([3]), [entry], **saving(path)).failed()
    assert lake.ids() == [1, 2] and json.loads(path.read_text()) == held


def test_no_legacy_state_is_saved_from_which_an_overwrite_would_resume(lake, path):
    result = lake.write([*rows([1]), message({"data": {"users": 1}})], [RESUMED_OVERWRITE], **saving(path)).ok()
    assert json.loads(path.read_text()) == [] and "No state is saved" in result.warnings


def test_an_object_that_was_no_legacy_state_is_kept_beside_the_file(lake, path):
    path.write_text('{"api_key": "abc"}')
    result = lake.write([state(1)], **saving(path)).ok()
    (copy,) = path.parent.glob("state.json.old-*")
    assert copy.read_text() == '{"api_key": "abc"}' and str(copy) in result.warnings and cursors(path) == {"users": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_empty_file_holds_no_state_yet(lake, path, encoding):
    path.write_text("\r\n", encoding)
    lake.write([state(1)], **saving(path)).ok()
    assert cursors(path) == {"users": 1}


def test_one_state_with_no_list_around_it_is_kept(lake, path):
    path.write_text(json.dumps(json.loads(state(1))["state"]))
    lake.write([state(7, "plans")], [stream(), stream("plans")], **saving(path)).ok()
    assert cursors(path) == {"users": 1, "plans": 7}


@pytest.mark.parametrize("key", ["global", "global_"])
def test_a_global_state_replaces_all_others(lake, path, key):
    def body(lsn, names):
        entries = [{"stream_descriptor": descriptor(name, "public"), "stream_state": {}} for name in names]
        return {"shared_state": {"lsn": lsn}, "stream_states": entries}

    lake.write([state(1)], **saving(path)).ok()
    lines = [message({"type": "GLOBAL", "stream": None, key: body(lsn, ["users", "pets"])}) for lsn in [1, 2]]
    result = lake.write(lines, [stream(), without_ids("pets")], **saving(path)).ok()
    assert json.loads(path.read_text()) == [{"type": "GLOBAL", "global": body(2, ["users"])}]
    assert "another type of STATE" in result.warnings


def test_a_legacy_state_is_saved_bare(lake, path):
    for cursor in [1, 2]:
        assert not lake.write([message({"data": {"users": cursor}})], **saving(path)).ok().warnings
        assert json.loads(path.read_text()) == {"users": cursor}


@pytest.mark.parametrize("held", [None, b"", b"{}", b"[]\r\n", "[]".encode("utf-16"), "[]".encode("utf-8-sig")])
def test_a_sync_with_no_state_leaves_a_file_that_a_source_takes(lake, path, held):
    if held is not None:
        path.write_bytes(held)
    assert not lake.write(rows([1]), **saving(path)).ok().warnings
    assert json.loads(path.read_text()) == []


def test_a_link_stays_a_link_and_a_private_file_private(lake, path, tmp_path):
    path.touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    lake.write([state(1)], **saving(link)).ok()
    assert link.is_symlink() and cursors(path) == {"users": 1} and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("held", ["[1]", '[{"type":', '{"s3_bucket_name": "b"}', json.dumps({"streams": [stream()]})])
def test_a_file_that_is_no_state_is_left_alone(lake, path, held):
    path.write_text(held)
    result = lake.write([*rows([1]), state(1)], **saving(path))
    assert str(path) in result.failed() and failure_type(result) == "config_error"
    assert path.read_text() == held and not lake.keys()


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_missing_folder_fails_before_anything_is_stored(lake, path, flags):
    result = lake.write(rows([1]), flags=["--save-state", path / "absent.json", *flags])
    assert "cannot be written" in result.failed() and not lake.keys()


def test_a_file_that_cannot_be_saved_any_more_fails_the_sync(lake, path):
    running = lake.start(**saving(path)).send([state(1)])
    running.acks.get(timeout=30)
    path.parent.rename(path.parent.with_name("gone"))
    assert "could not be saved" in running.send([state(2)]).finish().failed()
