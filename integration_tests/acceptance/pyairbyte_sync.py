"""One replacing sync of source-faker's users through PyAirbyte. Runs in the `pyairbyte` environment."""

import argparse
import json
import os
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, required=True, help="source-faker's executable")
    connector = parser.add_mutually_exclusive_group(required=True)
    connector.add_argument("--destination", type=Path, help="the connector's executable")
    connector.add_argument("--pip-url", help="its package, which PyAirbyte installs in the working folder")
    parser.add_argument("--config", type=Path, required=True, help="the connector's config file")
    parser.add_argument("--route", choices=["direct", "cached"], required=True)
    parser.add_argument("--count", type=int, required=True)
    arguments = parser.parse_args()

    # PyAirbyte reads these on import. Without them it calls its registry and its telemetry host.
    os.environ.update(DO_NOT_TRACK="1", AIRBYTE_OFFLINE_MODE="1")
    import airbyte

    source = airbyte.get_source(
        "source-faker",
        config={"count": arguments.count, "seed": 1, "parallelism": 1},
        streams=["users"],
        local_executable=arguments.source,
    )
    destination = airbyte.get_destination(
        "destination-s3",
        config=json.loads(arguments.config.read_text()),
        local_executable=arguments.destination,
        pip_url=arguments.pip_url,
    )
    destination.check()
    cache = airbyte.new_local_cache(cache_dir=Path.cwd()) if arguments.route == "cached" else False
    destination.write(source, cache=cache, state_cache=False, write_strategy="replace", force_full_refresh=True)


if __name__ == "__main__":
    main()
