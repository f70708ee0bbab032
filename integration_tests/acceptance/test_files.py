"""File transfer: staged files go up byte for byte, and nothing else is touched."""

import os

import pytest

from harness import record, state, stream

FILES = [stream(include_files=True)]
FOLDER = "${NAMESPACE}/${STREAM_NAME}/"


def reference(path, relative):
    return record({"id": 1}, file_reference={"staging_file_url": str(path), "source_file_relative_path": relative})


@pytest.fixture
def staging(tmp_path):
    (tmp_path / "staging").mkdir()
    return tmp_path / "staging"


def test_a_file_and_its_row(lake, staging):
    (file := staging / "a.bin").write_bytes(content := os.urandom(40_000_000))
    result = lake.write(
        [reference(file, "docs/a.bin"), state(1)],
        FILES,
        s3_path_format=FOLDER,
        env={"AIRBYTE_STAGING_DIRECTORY": str(staging)},
    ).ok()
    assert lake.body("d/public/users/docs/a.bin") == content and not file.exists() and len(result.states) == 1
    assert lake.read("d/public/users/0")[0]["_airbyte_file_path"] == "d/public/users/docs/a.bin"


def test_legacy_transfer_writes_no_row(lake, staging):
    (file := staging / "a.txt").write_text("hello")
    line = record({}, file={"file_url": str(file), "file_relative_path": "a.txt", "bytes": 5})
    lake.write(
        [line], s3_path_format=FOLDER, env={"USE_FILE_TRANSFER": "true", "AIRBYTE_STAGING_DIRECTORY": str(staging)}
    ).ok()
    assert lake.keys() == ["d/public/users/a.txt"]


@pytest.mark.parametrize("source, relative", [("../outside.txt", "a.txt"), ("inside.txt", "../../other/a.txt")])
def test_paths_stay_inside(lake, staging, source, relative):
    (staging / source).write_text("mine")
    lake.write([reference(staging / source, relative)], FILES, env={"AIRBYTE_STAGING_DIRECTORY": str(staging)}).failed()
    assert (staging / source).exists() and not lake.keys()
