"""Java programs from Maven Central. It needs Java 17 and Maven."""

import fcntl
import subprocess
import zlib
from pathlib import Path

from harness import HOME

LOGGER = "org.slf4j:slf4j-simple:1.7.36"
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>acceptance</groupId><artifactId>jars</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>
"""
DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


def jars(name: str, *artifacts: str) -> Path:
    """A folder with these and what they depend on. Each is GROUP:ARTIFACT:VERSION, and is fetched once."""
    pom = POM.format("".join(DEPENDENCY.format(*artifact.split(":")) for artifact in artifacts))
    folder = HOME / f"{name}-{zlib.crc32(pom.encode()):08x}"
    folder.mkdir(parents=True, exist_ok=True)
    # Several workers of pytest may ask at once, and Maven's own repository is not safe for that.
    with (HOME / "maven.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "lib").exists():
            (folder / "pom.xml").write_text(pom)
            maven = ["mvn", "--quiet", "--batch-mode", "dependency:copy-dependencies", "-DoutputDirectory=partial"]
            subprocess.run(maven, cwd=folder, check=True)
            (folder / "partial").rename(folder / "lib")
    return folder / "lib"


def java(name: str, *artifacts: str) -> list[str]:
    """The start of a command with these on its class path, for a JVM that is small and quick to start."""
    class_path = f"{jars(name, *artifacts, LOGGER)}/*"
    return ["java", "-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", class_path]
