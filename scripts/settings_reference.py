#!/usr/bin/env python3
"""Generates docs/settings.md from spec/spec.json."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parent.parent
SPEC = CHECKOUT / "spec/spec.json"
PAGE = CHECKOUT / "docs/settings.md"

INTRODUCTION = """\
<!-- Generated from spec/spec.json by scripts/settings_reference.py. Edit the spec, then run the script. -->

# Settings

A config is one JSON object. A setting that is absent, blank or null is unset. MB means MiB, and KB means KiB.

```json
{
  "s3_bucket_name": "my-data-lake",
  "s3_bucket_path": "raw/airbyte",
  "s3_bucket_region": "eu-west-1",
  "format": {"format_type": "Parquet", "compression_codec": "SNAPPY"}
}
```"""

Schema = dict[str, Any]


def settings_of(schema: Schema) -> Schema:
    return dict(sorted(schema["properties"].items(), key=lambda setting: setting[1]["order"]))


def literal(value: object) -> str:
    return f"`{json.dumps(value)}`"


def markdown(description: str) -> str:
    return re.sub("</?code>", "`", description)


def tag_of(option: Schema) -> tuple[str, str]:
    """The setting and the value that select one option of a oneOf."""
    name = option["required"][0]
    return name, option["properties"][name]["enum"][0]


def accepted_values(setting: Schema) -> str:
    if "enum" in setting:
        return ", ".join(literal(value) for value in setting["enum"] if value)
    if "maximum" in setting:
        return f"{setting['minimum']} to {setting['maximum']}"
    if "minimum" in setting:
        return f"{setting['minimum']} or more"
    if setting["type"] == "array":
        return f"list of {setting['items']['type']}s"
    return "secret string" if setting.get("airbyte_secret") else str(setting["type"])


def row(name: str, setting: Schema, required: bool) -> str:
    label = f"`{name}`" + (" (required)" if required else "")
    default = literal(setting["default"]) if "default" in setting else ""
    meaning = f"**{setting['title']}.** {markdown(setting['description'])}"
    if "examples" in setting:
        meaning += f" Example: {literal(setting['examples'][0])}."
    cells = [label, accepted_values(setting), default, meaning]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def table(settings: Schema, required: list[str]) -> str:
    rows = [row(name, setting, name in required) for name, setting in settings.items()]
    return "\n".join(["| Setting | Values | Default | Meaning |", "|---|---|---|---|", *rows])


def details(setting: Schema, required: bool) -> str:
    default = f"; default {literal(setting['default'])}" if "default" in setting else ""
    return accepted_values(setting) + ("; required" if required else "") + default


def options_table(options: list[Schema]) -> str:
    """A oneOf whose options are small enough for a row each."""
    tag, _ = tag_of(options[0])
    rows = [f"| `{tag}` | Meaning | Further settings |", "|---|---|---|"]
    for option in options:
        further = "<br>".join(
            f"`{name}` ({details(setting, name in option['required'])}): {markdown(setting['description'])}"
            for name, setting in settings_of(option).items()
            if name != tag
        )
        rows.append(f"| {literal(tag_of(option)[1])} | {markdown(option['description'])} | {further} |")
    return "\n".join(rows)


def option_sections(name: str, options: list[Schema]) -> Iterator[str]:
    """A section for each option, then one for each inner oneOf, however many options share it."""
    inner: dict[tuple[str, str], list[str]] = {}
    for option in options:
        tag, value = tag_of(option)
        settings = {key: setting for key, setting in settings_of(option).items() if key != tag}
        yield f"### {option['title']}"
        yield f'{markdown(option["description"])} Set `{name}` to `{{"{tag}": "{value}"}}`, with these inside it:'
        yield table(settings, option["required"])
        for key, setting in settings.items():
            if "oneOf" in setting:
                inner.setdefault((key, options_table(setting["oneOf"])), []).append(option["title"])
    for (key, options_text), titles in inner.items():
        yield f"### Inside `{key}` ({', '.join(titles)})"
        yield options_text


def blocks(form: Schema) -> Iterator[str]:
    yield INTRODUCTION
    for group in form["groups"]:
        settings = {name: setting for name, setting in settings_of(form).items() if setting["group"] == group["id"]}
        yield f"## {group['title']}"
        yield table(settings, form["required"])
        for name, setting in settings.items():
            if "oneOf" in setting:
                yield from option_sections(name, setting["oneOf"])
            elif "properties" in setting.get("items", {}):
                yield f"### An entry of `{name}`"
                yield table(settings_of(setting["items"]), setting["items"]["required"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the page is out of date")
    check = parser.parse_args().check
    form = json.loads(SPEC.read_text(encoding="utf-8"))["connectionSpecification"]
    page = "\n\n".join(blocks(form)) + "\n"
    if not check:
        PAGE.write_text(page, encoding="utf-8")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != page:
        sys.exit("docs/settings.md does not match spec/spec.json: run scripts/settings_reference.py")


if __name__ == "__main__":
    main()
