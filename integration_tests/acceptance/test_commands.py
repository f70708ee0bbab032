"""The three commands: the form that spec prints, the answer of check, and write's flags and files."""

import json
from pathlib import Path

import jsonschema
import pytest

from common import ONE, failure_type
from harness import FORMATS, Running, free_port, stream

UPSTREAM = json.loads((Path(__file__).parent / "upstream-spec-shape.json").read_text())


def enums(node):
    if isinstance(node, dict):
        yield from [node["enum"]] if isinstance(node.get("enum"), list) else []
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from enums(child)


@pytest.mark.parametrize("verb", ["spec", "--spec"])
def test_spec_accepts_upstream_configs(lake, verb):
    (spec,) = Running([verb]).finish().ok().of("spec")
    schema = spec["connectionSpecification"]
    jsonschema.Draft7Validator.check_schema(schema)
    assert set(UPSTREAM["properties"]) <= set(schema["properties"])
    assert set(schema["required"]) == set(UPSTREAM["required"]) - {"s3_bucket_region"}
    assert schema["properties"]["secret_access_key"]["airbyte_secret"] is True
    assert set(spec["supported_destination_sync_modes"]) == {"overwrite", "append"}
    for layout in FORMATS.values():
        jsonschema.validate(json.loads(lake.config(format=layout).read_text()), schema)


def test_check_succeeds_and_leaves_nothing(lake):
    assert lake.check()["status"] == "SUCCEEDED"
    assert not lake.keys() and not lake.open_uploads()


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"s3_bucket_name": "no-such-bucket"}, "no-such-bucket"),
        ({"secret_access_key": "wrong"}, "secret"),
        ({"s3_bucket_name": None}, "s3_bucket_name"),
        ({"s3_path_format": "${STREAM_NAME}/${NOPE}/"}, "nope"),
        ({"file_name_pattern": "{nope}"}, "nope"),
        ({"format": {"format_type": "XLSX"}}, "format"),
    ],
)
def test_check_names_the_cause(lake, options, cause):
    answer = lake.check(**options)
    assert answer["status"] == "FAILED" and cause in answer["message"].lower()


def test_check_names_an_endpoint_that_refuses(lake):
    address = f"127.0.0.1:{free_port()}"
    answer = lake.check(s3_endpoint=f"http://{address}")
    assert answer["status"] == "FAILED" and address in answer["message"]


@pytest.mark.parametrize(
    "text, named",
    [
        ("", "empty"),
        ('{\n"streams": [],\n}', "line 3"),
        ('{"catalog": {}}', '"streams"'),
        ('{"streams": [{"name": "users"}]}', "discover"),
        ('{"type": "CATALOG", "catalog": {"streams": [{"name": "users"}]}}', "The command catalog"),
        ('{"type": "LOG", "log": {}}\n{"type": "CATALOG", "catalog": {}}\n', "messages that a source prints"),
        (json.dumps({"streams": [stream(), stream()]}), "streams[1]"),
        (json.dumps({"streams": [stream(mode="upsert")]}), "destination_sync_mode"),
        (json.dumps({"streams": [stream(generation=1, minimum=2)]}), "minimum_generation_id"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_catalog_is_named(lake, tmp_path, text, named):
    (catalog := tmp_path / "catalog.txt").write_text(text)
    result = Running(["write", "--config", lake.config(), "--catalog", catalog]).finish()
    assert named in result.failed() and str(catalog) in result.failed() and failure_type(result) == "config_error"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_and_flags_in_any_order(lake, tmp_path, encoding):
    config, catalog = lake.config(), tmp_path / "catalog.txt"
    config.write_text(config.read_text(), encoding)
    catalog.write_text(json.dumps({"streams": [stream()]}), encoding)
    arguments = ["--catalog", catalog, "--state", tmp_path / "absent", "--write", "--config", config]
    assert Running(arguments).send([ONE]).finish().ok().stderr == ""
    assert lake.ids() == [1]


def test_the_platform_can_show_it():
    (spec,) = Running(["spec"]).finish().ok().of("spec")
    assert spec["documentationUrl"].startswith("https://")
    assert "s3_bucket_region" not in spec["connectionSpecification"]["required"]
    assert all({"none", "inherit"} & set(choices) for choices in enums(spec) if "" in choices)
