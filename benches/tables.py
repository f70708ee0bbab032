"""The results as Markdown."""

from cases import CASES, CONNECTOR
from results import Results, Series


def table(title: str, header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines) if rows else ""


def figures(series: Series, ours: Series | None) -> list[str]:
    tool = f"{series.tool} (Parquet)" if series.output == "avro" and series.tool != CONNECTOR else series.tool
    if series.failure:
        return [series.case, series.output, tool, series.failure.replace("|", "/"), *[""] * 7]
    return [
        series.case,
        series.output,
        tool,
        f"{series.wall_s:.2f}",
        f"{series.time_over(ours):.2f}" if ours and ours is not series else "",
        f"{series.mb_per_s:.0f}",
        f"{series.cpu_s_per_gb:.2f}",
        f"{series.peak_mb:.0f}",
        f"{series.output_bytes / 2**20:.1f}",
        str(series.files),
        str(len(series.runs)),
    ]


def against_baselines(results: Results) -> list[list[str]]:
    rows = []
    for ours in (s for s in results.series if s.tool == CONNECTOR and not s.failure):
        if base := results.find(CASES[ours.case].baseline, ours.output):
            ratios = [ours.wall_s / base.wall_s, base.mb_per_s / ours.mb_per_s, ours.cpu_s_per_gb / base.cpu_s_per_gb]
            rows.append([ours.case, base.case, ours.output, *(f"{ratio:.2f}" for ratio in ratios)])
    return rows


def markdown(results: Results) -> str:
    tables = [
        "; ".join(f"{name}: {value}" for name, value in results.setup.items()) + "\n",
        table(
            "Each tool (medians; the highest peak)",
            "Case, Output, Tool, Wall s, Time over ours, MB/s, CPU s per GB, Peak MB, Output MB, Files, Runs".split(
                ", "
            ),
            [figures(series, results.find(series.case, series.output)) for series in results.series],
        ),
        table(
            "The connector, as a multiple of its own baseline",
            ["Case", "Baseline", "Output", "Time", "Time per byte", "CPU per byte"],
            against_baselines(results),
        ),
    ]
    return "\n".join(filter(None, tables))
