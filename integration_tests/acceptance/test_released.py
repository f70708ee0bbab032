"""What a released commit stored is still recognised, and its configs give the same keys and columns.

`python test_released.py COMMIT`, with CONNECTOR set to that commit's binary, makes `released/COMMIT.tar.gz`.
"""

import hashlib
import io
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import fastavro
import pyarrow.parquet as pq
import pytest

from harness import FORMATS, JSONL, PARQUET, Running, decode, overwrite, record, status

ARCHIVES = sorted(Path(__file__).with_name("released").glob("*.tar.gz"))
FIELDS = {
    "id": {"type": "integer"},
    "first name": {"type": "string"},
    "名前": {"type": "string"},
    "住所": {"type": "string"},
    "at": {"type": "string", "format": "date-time"},
    "either": {"type": ["integer", "string"]},
    "tags": {"type": "array", "items": {"type": "object", "properties": {"k": {"type": "number"}}}},
    "choice": {
        "type": "object",
        "oneOf": [{"properties": {"b": {"type": "string"}}}, {"properties": {"c": {"type": "string"}}}],
    },
}
DATA = {
    "id": 1,
    "first name": "Ada",
    "名前": "a",
    "住所": "b",
    "at": "2024-03-05T10:00:00Z",
    "either": 5,
    "tags": [{"k": 1.5}],
    "choice": {"b": "1", "z": 2},
}
PLAIN_PATH, BY_AT = "${NAMESPACE}/${STREAM_NAME}/", {"timestamp_extractor": "RecordField", "timestamp_field": "at"}
CASES = {
    **{name: {"format": layout, "s3_path_format": PLAIN_PATH} for name, layout in FORMATS.items()},
    "gzip": {"format": {"format_type": "JSONL"}, "s3_path_format": PLAIN_PATH},
    "dated": {"format": PARQUET},
    "labelled": {"s3_path_format": "${STREAM_NAME}/dt=${TIME:yyyy-MM-dd}/", **BY_AT},
    "bare": {"s3_path_format": "${STREAM_NAME}/${TIME:yyyy/MM}/${FIELD:first name}/", **BY_AT},
}
NAMES = ["users", "Größe"]


def sync(root, case, generation, data, names=NAMES, **options):
    config = {
        "s3_bucket_name": "b",
        "s3_bucket_path": case,
        "s3_bucket_region": "",
        "s3_endpoint": f"file://{root}",
        "format": JSONL,
    }
    Path(root, "config").write_text(json.dumps({**config, **CASES[case], **options}))
    Path(root, "catalog").write_text(
        json.dumps({"streams": [overwrite(generation, name=name, fields=FIELDS) for name in names]})
    )
    lines = [line for name in names for line in (*(record(one, name) for one in data), status(name=name))]
    Running(["write", "--config", f"{root}/config", "--catalog", f"{root}/catalog"]).send(lines).finish().ok()


def files(root, case):
    return {
        str(path.relative_to(f"{root}/b")): path.read_bytes()
        for path in Path(root, "b", case).rglob("*")
        if path.is_file()
    }


def contents(key, body):
    found = [{k: v for k, v in row.items() if k != "_airbyte_raw_id"} for row in decode(key, body)]
    if key.endswith(".avro"):
        return found, fastavro.reader(io.BytesIO(body)).metadata["avro.schema"]
    return found, pq.read_schema(io.BytesIO(body)).to_string(
        show_field_metadata=False, show_schema_metadata=False
    ) if key.endswith(".parquet") else None


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.split(".")[0])
def old(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "old", filter="data")
    return tmp_path / "old"


@pytest.mark.parametrize("case", CASES)
def test_an_overwrite_finds_the_old_files(old, case):
    before = files(old, case)
    sync(old, case, 3, [], ["users"])
    assert files(old, case) == {key: body for key, body in before.items() if "users" not in key} != {}


@pytest.mark.parametrize("case", CASES)
def test_the_same_in_a_bucket(old, case, lake):
    for key, body in files(old, case).items():
        label = json.loads(
            next((old / ".destination-s3/b/labels").rglob(hashlib.sha256(key.encode()).hexdigest() + "*")).read_text()
        )
        lake.s3.put_object(
            Bucket=lake.bucket, Key=key, Body=body, Metadata={k: str(v) for k, v in label.items() if k != "size"}
        )
    lake.write([], [overwrite(3, fields=FIELDS)], s3_bucket_path=case, **CASES[case]).ok()
    assert lake.keys() == sorted(key for key in files(old, case) if "users" not in key)


@pytest.mark.parametrize("case", [*FORMATS, "gzip"])
def test_the_same_keys_columns_and_values(old, case, tmp_path):
    (new := tmp_path / "new").mkdir()
    sync(new, case, 2, [DATA, {"id": 2}])
    assert {k: contents(k, b) for k, b in files(new, case).items()} == {
        k: contents(k, b) for k, b in files(old, case).items()
    }


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as root,
        tarfile.open(Path(__file__).parent / f"released/{sys.argv[1]}.tar.gz", "w:gz") as archive,
    ):
        for case in CASES:
            sync(root, case, 2, [DATA, {"id": 2}])
        for name in ["b", ".destination-s3"]:
            archive.add(f"{root}/{name}", name)
