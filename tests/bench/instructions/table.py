"""On the host: the figures as Markdown."""

from .rows import PEERS, ROWS, TOTALS


def markdown(heads, lines):
    rows = [heads, ["---"] + ["---:"] * (len(heads) - 1), *lines]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in rows) if lines else ""


def added(figures, column):
    if column not in figures or "bare" not in figures:
        return ""
    lost = figures.get(f"{column} lost")
    return f"{round(figures[column] - figures['bare']):,}" + (f" ({lost:,} lost)" if lost else "")


def costs(figures):
    columns = ["picket", *(peer for peer in PEERS if any(peer in f for f in figures.values()))]
    lines = []
    for row in ROWS.values():
        if "bare" in (found := figures.get(row.name, {})):
            picket, *peers = (added(found, column) for column in columns)
            lines.append([row.label, f"{found['bare']:,.0f}", picket, row.target, *peers])
        if "collector" in found:
            label = "Of which, in picket's own processes"
            lines.append([label, "", f"{found['collector']:,.0f}", *[""] * len(columns)])
    return markdown(["Instructions added to", "Bare", "picket", "Target", *columns[1:]], lines)


def total(name, figure):
    if name == "burst":
        return f"{figure:,}"
    return f"{figure / 1e9:.2f} billion" if name == "start" else f"{figure / 2**20:.1f} MiB"


def totals(figures):
    return [
        [label, total(name, figures[name]["total"]), "", target and f"at most {target}"]
        for name, (label, target) in TOTALS.items()
        if "total" in figures.get(name, {})
    ]
