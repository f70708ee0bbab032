"""The headline cases as an SVG bar chart of throughput."""

from cases import CONNECTOR, HEADLINES, OUTPUT_NAMES, PEERS, TOOLS
from results import Results, Series

NAMES = {CONNECTOR: CONNECTOR, **PEERS}
COLOURS = {CONNECTOR: "#0072b2", "clickhouse": "#e69f00", "duckdb": "#009e73", "polars": "#999999"}
LEFT, TOP, PANEL_WIDTH, LONGEST_BAR, BAR_HEIGHT = 130, 90, 250, 205, 15
GROUP_HEIGHT = BAR_HEIGHT * len(TOOLS) + 14


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{content}</text>'


def bar(x: float, y: float, width: float, tool: str, label: str) -> str:
    shape = f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR_HEIGHT - 2}" fill="{COLOURS[tool]}"/>'
    return shape + text(x + width + 5, y + 12, label)


def charted(results: Results) -> list[Series]:
    return [series for series in results.series if series.case in HEADLINES and not series.failure]


def svg(results: Results) -> str:
    shown = charted(results)
    cases = [case for case in HEADLINES if any(series.case == case for series in shown)]
    outputs = [output for output in OUTPUT_NAMES if any(series.output == output for series in shown)]
    scale = LONGEST_BAR / max(series.mb_per_s for series in shown)
    width, height = LEFT + PANEL_WIDTH * len(HEADLINES), TOP + GROUP_HEIGHT * len(outputs) + 24

    parts = [text(12, 24, "MB of Airbyte messages converted per second", 'font-size="16" font-weight="bold"')]
    parts += [bar(12 + 130 * place, 38, 14, tool, NAMES[tool]) for place, tool in enumerate(TOOLS)]
    for column, case in enumerate(cases):
        parts.append(text(LEFT + PANEL_WIDTH * column, TOP - 10, HEADLINES[case], 'font-weight="bold"'))
    for row, output in enumerate(outputs):
        parts.append(text(LEFT - 10, TOP + GROUP_HEIGHT * row + 33, OUTPUT_NAMES[output], 'text-anchor="end"'))
    for series in shown:
        x = LEFT + PANEL_WIDTH * cases.index(series.case)
        y = TOP + GROUP_HEIGHT * outputs.index(series.output) + BAR_HEIGHT * TOOLS.index(series.tool)
        parts.append(bar(x, y, series.mb_per_s * scale, series.tool, f"{series.mb_per_s:.0f}"))
    note = f"Two cores, {results.setup['CPU']}, to local disk. Of the peers, only ClickHouse streams Avro."
    parts.append(text(12, height - 10, note, 'fill="#555"'))

    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12" fill="#222">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
