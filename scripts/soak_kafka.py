"""Two consumers store a steady topic in 1,000 folders of MinIO, with one-second rotation. One of them is killed every
minute. At the end each record must be there once, and the other consumer must not have grown."""

import argparse
import json
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from broker import Broker, Topic
from consumers import Consume, Flow
from harness import Lake, Minio

FOLDERS, PARTITIONS = 1000, 4
SETTINGS = {"rotate_interval_ms": 1000, "s3_path_format": "${STREAM_NAME}/f=${FIELD:f}/", "memory_limit_mb": 128}
# The last third of the run may take this much more than the second.
GROWTH = 1.1


@dataclass
class Sample:
    memory_mib: float
    descriptors: int

    @classmethod
    def of(cls, consumer: Consume) -> "Sample":
        return cls(consumer.memory_mib("VmRSS"), len(list(Path(f"/proc/{consumer.process.pid}/fd").iterdir())))


def cpu_seconds(consumer: Consume) -> float:
    fields = Path(f"/proc/{consumer.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def run(flow: Flow, minutes: int, rate: int) -> tuple[int, list[Sample]]:
    """Returns how many records were sent, and a sample of the survivor for each second."""
    survivor, victim = flow.start(**SETTINGS).has_read(), flow.start(**SETTINGS)
    rng, started, sent = random.Random(1), time.monotonic(), 0
    samples: list[Sample] = []
    cpu, files = 0.0, 0
    for minute in range(minutes):
        fatal_second = rng.randrange(20, 60)
        for second in range(60):
            flow.topic.send({"id": number, "f": rng.randrange(FOLDERS)} for number in range(sent, sent + rate))
            sent += rate
            if second == fatal_second:
                time.sleep(rng.random())
                assert victim.process.poll() is None, victim.log[-2000:]
                victim.kill()
                victim = flow.start(**SETTINGS)
            samples.append(Sample.of(survivor))
            time.sleep(max(0, started + minute * 60 + second + 1 - time.monotonic()))
        cpu_before, files_before = cpu, files
        cpu, files = cpu_seconds(survivor), survivor.metrics()["files_stored_total"]
        cost = (cpu - cpu_before) * 1000 / max(1, files - files_before)
        last = samples[-1]
        figures = (
            f"{last.memory_mib:.1f} MiB, {last.descriptors} descriptors, {files} files, {cost:.1f} CPU ms for each"
        )
        print(f"minute {minute + 1}: {figures}", flush=True)
    flow.reaches(sent, 900)
    print(f"peak: {survivor.memory_mib():.1f} MiB")
    survivor.stop()
    victim.stop()
    return sent, samples


def problems(flow: Flow, sent: int, samples: list[Sample]) -> list[str]:
    keys = flow.keys()
    with ThreadPoolExecutor(8) as pool:
        stored = Counter(
            json.loads(line)["id"] for body in pool.map(flow.lake.body, keys) for line in body.splitlines()
        )
    folders = len({key.rpartition("/")[0] for key in keys})
    print(f"{sent} records sent; {stored.total()} stored, in {len(keys)} files of {folders} folders")
    third = len(samples) // 3
    middle, last = samples[third:-third], samples[-third:]
    memory = [median(sample.memory_mib for sample in part) for part in (middle, last)]
    descriptors = [max(sample.descriptors for sample in part) for part in (middle, last)]
    print(f"second and last third: {memory[0]:.1f} and {memory[1]:.1f} MiB; at most {descriptors} descriptors")
    checks = {
        "records are missing or repeated": stored != Counter(range(sent)),
        "memory has grown": memory[1] > memory[0] * GROWTH,
        "descriptors have grown": descriptors[1] > descriptors[0] * 2,
    }
    return [problem for problem, is_found in checks.items() if is_found]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/soak-kafka", description=__doc__)
    parser.add_argument("--minutes", type=int, default=20, help="default: 20")
    parser.add_argument("--rate", type=int, default=40, help="records a second, of which most get a file (default: 40)")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        broker, minio = Broker(Path(name)), Minio(Path(name, "minio"))
        flow = Flow(Topic(broker, PARTITIONS), Lake(minio, Path(name)))
        try:
            found = problems(flow, *run(flow, arguments.minutes, arguments.rate))
        finally:
            flow.close()
            broker.stop()
            minio.stop()
    sys.exit("; ".join(found) or None)


if __name__ == "__main__":
    main()
