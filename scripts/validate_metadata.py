#!/usr/bin/env python3
"""Checks metadata.yaml against Airbyte's model of it, its version against Cargo.toml's and its URL against the spec's.

Needs the packages in .ci/requirements.txt.
"""

import json
import sys
import tomllib
from pathlib import Path

import yaml
from airbyte_connector_models.metadata.v0.connector_metadata_definition_v0 import ConnectorMetadataDefinitionV0
from pydantic import ValidationError

CHECKOUT = Path(__file__).resolve().parent.parent


def main() -> None:
    try:
        document = yaml.safe_load((CHECKOUT / "metadata.yaml").read_text(encoding="utf-8"))
        metadata = ConnectorMetadataDefinitionV0.model_validate(document).data
    except (yaml.YAMLError, ValidationError) as error:
        sys.exit(f"metadata.yaml: {error}")
    version = tomllib.loads((CHECKOUT / "Cargo.toml").read_text(encoding="utf-8"))["package"]["version"]
    if metadata.docker_image_tag != version:
        sys.exit(f"metadata.yaml has dockerImageTag {metadata.docker_image_tag}, but Cargo.toml has version {version}")
    url = json.loads((CHECKOUT / "spec/spec.json").read_text(encoding="utf-8"))["documentationUrl"]
    if document["data"]["documentationUrl"] != url:
        sys.exit(f"metadata.yaml must have the documentationUrl of spec/spec.json, which is {url}")


if __name__ == "__main__":
    main()
