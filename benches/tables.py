"""The results as Markdown."""

from cases import CASES, CONNECTOR, HEADLINES, OUTPUT_NAMES, PEERS
from results import Results, Series


def table(title: str, header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines) if rows else ""


def figures(series: Series, ours: Series | None) -> list[str]:
    if series.failure:
        return [series.case, series.output, series.tool, series.failure.replace("|", "/"), *[""] * 7]
    return [
        series.case,
        series.output,
        series.tool,
        f"{series.wall_s:.2f}",
        f"{series.time_over(ours):.2f}" if ours and ours is not series else "",
        f"{series.mb_per_s:.0f}",
        f"{series.cpu_s_per_gb:.2f}",
        f"{series.peak_mb:.0f}",
        f"{series.output_bytes / 2**20:.1f}",
        str(series.files),
        str(len(series.runs)),
    ]


def headline_row(results: Results, ours: Series) -> list[str]:
    peers = {tool: series for tool in PEERS if (series := results.find(ours.case, ours.output, tool))}

    def ratio(peer: Series) -> str:
        return f"{peer.time_over(ours):.2f}" + ("*" if len(peer.runs) < len(ours.runs) else "")

    cells = [f"`{ours.case}`", OUTPUT_NAMES[ours.output], f"{ours.wall_s:.2f}"]
    cells += [ratio(peers[tool]) if tool in peers else "" for tool in PEERS]
    if not peers:
        return [*cells, "", "", "", f"{ours.peak_mb:.0f}"]
    fastest = min(peers.values(), key=lambda peer: peer.time_over(ours))
    size, peaks = f"{ours.output_bytes / fastest.output_bytes:.2f}", f"{ours.peak_mb:.0f} ({fastest.peak_mb:.0f})"
    return [*cells, PEERS[fastest.tool], ratio(fastest), size, peaks]


def headline(results: Results) -> str:
    header = ["Shape", "Output", "Seconds", *PEERS.values()]
    header += ["Fastest peer", "Its time over ours", "Our size over its", "Peak MB (its)"]
    found = (results.find(case, output) for case in HEADLINES for output in OUTPUT_NAMES)
    rows = [headline_row(results, ours) for ours in found if ours]
    return table("Headline (each peer's time over ours; * ran fewer rounds)", header, rows)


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
        headline(results),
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
