"""File transfer: staged files go up byte for byte, and nothing else is touched."""

import os
import uuid

import pytest

from common import FOLDER, ONE
from harness import FORMATS, overwrite, record, state, stream

FILES = [stream(include_files=True)]
BY_NAMESPACE = "${NAMESPACE}/${STREAM_NAME}/"


@pytest.fixture
def transfer(lake, staging):
    """Stages each (relative path, text), and syncs them."""

    def sync(files, entry=None, **options):
        entry, lines = {**(entry or stream()), "include_files": True}, []
        for relative, text in files:
            (staged := staging / uuid.uuid4().hex).write_text(text)
            reference = {"staging_file_url": str(staged), "source_file_relative_path": relative}
            lines.append(record({"id": 1}, entry["stream"]["name"], file_reference=reference))
        env = {"AIRBYTE_STAGING_DIRECTORY": str(staging)}
        return lake.write(lines, [entry], env=env, **{**FOLDER, **options})

    return sync


def reference(path, relative):
    return record({"id": 1}, file_reference={"staging_file_url": str(path), "source_file_relative_path": relative})


@pytest.fixture
def staging(tmp_path):
    (tmp_path / "staging").mkdir()
    return tmp_path / "staging"


def test_the_newest_copy_wins(lake, transfer):
    transfer([("a.pdf", "first")]).ok()
    transfer([("a.pdf", "second"), ("x/../a.pdf", "third")]).ok()
    head = lake.head("d/users/a.pdf")
    assert lake.body("d/users/a.pdf") == b"third"
    assert head["ContentType"] == "application/pdf" and head["Metadata"]["ds3-transferred"] == "true"


def test_an_overwrite_removes_old_files_and_keeps_new_copies(lake, transfer):
    transfer([("old/a.txt", "a"), ("b.txt", "same"), ("empty", "")], overwrite(1)).ok()
    lake.put("d/users/notes.txt")
    transfer([("b.txt", "same")], overwrite(2)).ok()
    assert lake.keys() == ["d/users/1.jsonl", "d/users/b.txt", "d/users/notes.txt"]


def test_a_file_of_records_is_never_replaced(lake, transfer, staging):
    lake.write([ONE], **FOLDER).ok()
    assert "d/users/0.jsonl" in transfer([("0.jsonl", "text")]).failed()
    assert lake.ids() == [1] and len(list(staging.iterdir())) == 1


def test_records_step_around_a_transferred_file(lake, transfer):
    transfer([("0.jsonl", "text")]).ok()
    assert lake.body("d/users/0.jsonl") == b"text" and lake.ids("d/users/1") == [1]


def test_another_streams_file_is_never_replaced(lake, transfer):
    transfer([("a.txt", "first")], s3_path_format="shared/").ok()
    transfer([("a.txt", "second")], stream("orders"), s3_path_format="shared/").failed()
    assert lake.body("d/shared/a.txt") == b"first"


@pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
def test_the_row_names_the_file(lake, transfer, layout):
    transfer([("/a.txt", "a")], format=layout).ok()
    assert lake.read("d/users/0.")[0]["_airbyte_file_path"] == "d/users/a.txt"


def test_a_link_out_of_the_staging_folder_is_refused(lake, staging, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("mine")
    os.symlink(outside, staging / "link")
    line = record({}, file={"file_url": str(staging / "link"), "file_relative_path": "a.txt"})
    assert "staging folder" in lake.write([line], env={"AIRBYTE_STAGING_DIRECTORY": str(staging)}).failed()
    assert outside.exists() and not lake.keys()


def test_a_file_and_its_row(lake, staging):
    (file := staging / "a.bin").write_bytes(content := os.urandom(40_000_000))
    result = lake.write(
        [reference(file, "docs/a.bin"), state(1)],
        FILES,
        s3_path_format=BY_NAMESPACE,
        env={"AIRBYTE_STAGING_DIRECTORY": str(staging)},
    ).ok()
    assert lake.body("d/public/users/docs/a.bin") == content and not file.exists() and len(result.states) == 1
    assert lake.read("d/public/users/0")[0]["_airbyte_file_path"] == "d/public/users/docs/a.bin"


def test_legacy_transfer_writes_no_row(lake, staging):
    (file := staging / "a.txt").write_text("hello")
    line = record({}, file={"file_url": str(file), "file_relative_path": "a.txt", "bytes": 5})
    lake.write(
        [line],
        s3_path_format=BY_NAMESPACE,
        env={"USE_FILE_TRANSFER": "true", "AIRBYTE_STAGING_DIRECTORY": str(staging)},
    ).ok()
    assert lake.keys() == ["d/public/users/a.txt"]


@pytest.mark.parametrize("source, relative", [("../outside.txt", "a.txt"), ("inside.txt", "../../other/a.txt")])
def test_paths_stay_inside(lake, staging, source, relative):
    (staging / source).write_text("mine")
    lake.write([reference(staging / source, relative)], FILES, env={"AIRBYTE_STAGING_DIRECTORY": str(staging)}).failed()
    assert (staging / source).exists() and not lake.keys()


def test_a_copy_that_is_staged_during_an_upload_is_not_deleted_unsent(lake, proxy, tmp_path):
    (staged := tmp_path / "a.txt").write_text("older")

    def restage(request):
        if request.operation == "put" and request.body == b"older":
            (newer := tmp_path / "next").write_text("newer")
            newer.replace(staged)

    line = record({}, file={"file_url": str(staged), "file_relative_path": "a.txt"})
    env = {"AIRBYTE_STAGING_DIRECTORY": str(tmp_path)}
    lake.write([line, line], s3_endpoint=proxy(restage).url, env=env).ok()
    assert [lake.body(key) for key in lake.keys()] == [b"newer"] and not staged.exists()
