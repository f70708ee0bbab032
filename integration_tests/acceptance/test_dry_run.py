"""`write --dry-run` says what a sync would store and delete, and changes nothing."""

import re

from common import FOLDER
from harness import overwrite, record, rows, state, stream

DRY = {"flags": ["--dry-run"]}


def said(result, verb):
    return sorted(re.findall(rf"Would {verb} s3://[^/]+/(\S+)", result.logs))


def test_it_names_the_keys_of_the_real_run_and_only_reads(lake, proxy, tmp_path):
    lake.write(rows(range(25)), [overwrite(2)], flush_size=1, **FOLDER).ok()
    before, store = lake.keys(), proxy()
    lines = [*rows(range(400), noise=10_000), state(1)]
    options = {"flush_size": 300, "part_size_mb": 5, "s3_endpoint": store.url, **FOLDER}
    flags = ["--dry-run", "--save-state", tmp_path / "state.json"]
    result = lake.write(lines, [overwrite(3)], flags=flags, write_manifest=True, **options).ok()
    assert {operation for operation, *_ in store.seen} == {"list", "head"} and lake.keys() == before
    assert not result.states and not result.warnings and not (tmp_path / "state.json").exists()
    assert not re.search(r"\b(stored|deleted|wrote)\b", result.logs)

    lake.write(lines, [overwrite(3)], **options).ok()
    assert said(result, "delete") == before and said(result, "store")[2:] == lake.keys()
    assert said(result, "store")[1] == "d/_manifests/public/users/latest.json"
    assert all(f"{key} ({size} bytes)" in result.logs for key, size in lake.sizes().items())


def test_it_fails_as_the_real_run_would(lake):
    lake.write(rows(range(100)), [overwrite(2)]).ok()
    result = lake.write(rows([1]), [overwrite(3)], min_overwrite_percent=50, **DRY)
    assert "min_overwrite_percent" in result.failed() and not said(result, "delete")
    assert "line 2" in lake.write([*rows([1]), '{"type":'], **DRY).failed()
    assert len(lake.keys()) == 1


def test_it_creates_no_local_folder_and_leaves_staged_files(lake, tmp_path):
    (staged := tmp_path / "a.pdf").write_text("x")
    line = record({"id": 1}, file_reference={"staging_file_url": str(staged), "source_file_relative_path": "a.pdf"})
    options = {"s3_endpoint": (tmp_path / "out").as_uri(), "env": {"AIRBYTE_STAGING_DIRECTORY": str(tmp_path)}}
    result = lake.write([line], [stream(include_files=True)], **options, **FOLDER, **DRY).ok()
    assert f"Would store file://{tmp_path}/out/{lake.bucket}/d/users/a.pdf" in result.logs
    assert staged.exists() and not (tmp_path / "out").exists()
