"""Rewrites the manual's tables and charts from the benchmark's results in docs/measurements.

A table stands between the comments `<!-- table NAME -->` and `<!-- end -->`. The tables of any
JSON files of `dpreduce bench` that are given as arguments first replace those in docs/measurements.
"""

import json
import re
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from dpreduce._bench.measure import OURS, YARDSTICKS, Record, lead, rivals
from dpreduce._bench.sweep_table import CLIFF

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs/performance.md", ROOT / "docs/measurements/README.md")
BACKENDS = {"sycl": "SYCL CPU device", "host": "Host", "cuda": "NVIDIA GPU"}
HEADLINES = {
    "deferred": "Unchanged scripts with loops and writes",
    "applications": "Unchanged programs of the kinds that users publish",
    "rows": "Single reductions",
    "scripts": "Scripts with loops and writes, with `dr.fuse`",
    "programs": "Whole programs, with `dr.fuse`",
    "products": "Programs around a matrix product, with `dr.fuse`",
    "gemm": "float32 products",
    "halves": "float16 and bfloat16 products",
    "groups": "Groups",
    "order": "Medians",
    "scans": "Scans, and on the host moving windows",
}
CHARTS = ("deferred", "rows", "sweep", "small", "threads")
IN_MICROSECONDS = ("families", "keywords", "recording")  # their jobs are the same on every back end
WITH_A_MEAN = (
    "fuse",
    "programs",
    "products",
    "scripts",
    "deferred",
    "applications",
    "first-runs",
    "groups",
    "order",
    "scans",
)
Sections = dict[str, Record]


def reports() -> list[Record]:
    return [json.loads(x.read_text()) for x in sorted(ROOT.glob("docs/measurements/*.json"))]


def sections() -> Sections:
    found = {section["backend"]: section for report in reports() for section in report["devices"]}
    return {backend: found[backend] for backend in BACKENDS if backend in found}


def markdown(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(heads) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, rule, *rows))


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def ratio(value: float) -> str:
    text = (
        f"{value:.0f}x" if value >= 99.5 else f"{value:.1f}x" if value >= 9.995 else f"{value:.2f}x"
    )
    return f"**{text}**" if round(value, 2) < 1 else text


def with_table(found: Sections, name: str) -> dict[str, list[Record]]:
    return {BACKENDS[x]: own["tables"][name] for x, own in found.items() if own["tables"].get(name)}


def mean_and_worst(records: Sequence[Record]) -> str:
    leads = [x for record in records if record.get("counts", True) and (x := lead(record))]
    return f"{ratio(statistics.geometric_mean(leads))} ({ratio(min(leads))})" if leads else ""


def headlines(found: Sections) -> str:
    rows = (
        [title, *(mean_and_worst(own["tables"].get(name, ())) for own in found.values())]
        for name, title in HEADLINES.items()
    )
    return markdown(["", *map(BACKENDS.__getitem__, found)], (x for x in rows if any(x[1:])))


def machines(found: Sections) -> str:
    versions = {
        x["backend"]: report["libraries"] for report in reports() for x in report["devices"]
    }
    rows = (
        [
            BACKENDS[backend],
            own["device"],
            figure(own["ceiling"]["gigabytes_per_second"]),
            ", ".join(f"{name} {x}" for name, x in versions[backend].items() if name != OURS),
        ]
        for backend, own in found.items()
    )
    return markdown(["Back end", "Device", "Read ceiling, GB/s", "Libraries"], rows)


def speeds(section: Record) -> str:
    records = section["tables"]["rows"]
    names = list(records[0]["gigabytes_per_second"])
    rows = (
        [
            x["label"],
            *(
                figure(x["gigabytes_per_second"][n]) + "\\*" * (n in x["inexact_peers"])
                for n in names
            ),
            ratio(min(x["ratios"].values())),
        ]
        for x in records
    )
    return markdown(["GB/s", *names, "Ratio"], rows)


def comparison(record: Record, digits: int = 1) -> str:
    seconds, parts = record["seconds"], []
    if others := rivals(record):
        best = min(others, key=others.__getitem__)
        star = "\\*" * (best in record["inexact_peers"])
        parts.append(f"{ratio(others[best] / seconds[OURS])} {best}{star}")
    parts += [
        f"{seconds[OURS] / seconds[x]:.{digits}f} times {x}" for x in YARDSTICKS if x in seconds
    ]
    return "; ".join(parts)


def times(found: Sections, name: str) -> str:
    """A job's label holds its shape, which is larger on a GPU. So jobs are matched by their words
    and their order, and the first label is shown."""
    tables = with_table(found, name)
    if not tables:
        return "The saved measurements do not include this table."
    unit, factor = ("µs", 1e6) if name in IN_MICROSECONDS else ("ms", 1e3)
    lines: dict[tuple[str, int], dict[str, Record]] = {}
    digits = 2 if name == "operators" else 1
    for backend, records in tables.items():
        seen = Counter[str]()
        for record in records:
            job = re.sub(r" [\dx^]+(?= |$)", "", record["label"])
            seen[job] += 1
            lines.setdefault((job, seen[job]), {})[backend] = record
    compared = [x for x, records in tables.items() if any(map(comparison, records))]
    heads = [head for x in tables for head in [f"{x}, {unit}", *["Ratio"] * (x in compared)]]
    rows = []
    for line in lines.values():
        label = re.sub(
            "^(fuse|fused|general|gemm|run|first run) ", "", next(iter(line.values()))["label"]
        )
        row = [label if name in IN_MICROSECONDS else re.sub(r" ([\dx]+)$", r" (\1)", label)]
        for backend in tables:
            own = line.get(backend)
            row.append(figure(own["seconds"][OURS] * factor) if own else "")
            row += [comparison(own, digits) if own else ""] * (backend in compared)
        rows.append(row)
    cells = (cell for x in tables for cell in ["", *[mean_and_worst(tables[x])] * (x in compared)])
    return markdown(["", *heads], rows + [["Mean (worst)", *cells]] * (name in WITH_A_MEAN))


def splits(found: Sections) -> str:
    tables = found["cuda"]["tables"]
    rows = (
        [f"{record['label']}: {variant}", figure(seconds * 1e3)]
        for record in (*tables["gemm"], *tables["halves"])
        for variant, seconds in record.get("variants", {}).items()
    )
    return markdown(["Job and split", "ms"], rows)


def layouts(found: Sections) -> str:
    records = found["cuda"]["tables"]["halves"]
    rows = ([x["label"], *(f"{cost:.2f}" for cost in x["layouts"].values())] for x in records)
    return markdown(["Times the round shape's time", *records[0]["layouts"]], rows)


def sweep(found: Sections) -> str:
    rows = []
    for backend, records in with_table(found, "sweep").items():
        shares = [record["share_of_ceiling"] for record in records]
        worst = records[shares.index(min(shares))]["label"]
        counts = len(shares), f"{statistics.median(shares):.0%}", sum(x < CLIFF for x in shares)
        rows.append([backend, *map(str, counts), f"{min(shares):.0%}: {worst}"])
    return markdown(["Back end", "Points", "Median", "Below half", "Worst"], rows)


def small(found: Sections) -> str:
    tables = with_table(found, "small")
    rows = (
        [
            name,
            *(mean_and_worst([x for x in own if x["function"] == name]) for own in tables.values()),
        ]
        for name in dict.fromkeys(x["function"] for own in tables.values() for x in own)
    )
    return markdown(["Mean (worst) of the sizes", *tables], rows)


def start(found: Sections) -> str:
    tables, lines = with_table(found, "start"), dict[str, dict[str, list[str]]]()
    for backend, records in tables.items():
        for x in records:
            pair = x["seconds"][OURS], x.get("seconds_in_next_process")
            cells = [figure(seconds * 1e3) if seconds else "" for seconds in pair]
            lines.setdefault(x["label"], {})[backend] = cells
    heads = [head for x in tables for head in (f"{x}: empty cache", "next process")]
    rows = (
        [label, *(cell for x in tables for cell in own.get(x, ["", ""]))]
        for label, own in lines.items()
    )
    return markdown(["Milliseconds", *heads], rows)


SPECIAL: dict[str, Callable[[Sections], str]] = {
    x.__name__: x for x in (headlines, machines, splits, layouts, sweep, small, start)
}


def table(found: Sections, name: str) -> str:
    if name.startswith("rows "):
        return speeds(found[name.removeprefix("rows ")])
    return SPECIAL[name](found) if name in SPECIAL else times(found, name)


def rewritten(page: str) -> str:
    found = sections()
    return re.sub(
        r"(<!-- table (.*?) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}{table(found, match[2])}\n{match[3]}",
        page,
        flags=re.S,
    )


def merge(results: Path, folder: Path = ROOT / "docs/measurements") -> None:
    """The other tables stay, and so do the read ceiling and the versions that they go with."""
    new = json.loads(results.read_text(), parse_float=lambda text: float(f"{float(text):.4g}"))
    if "--quick" in new["command"]:
        sys.exit(f"{results} comes from a quick run, which is no measurement")
    for section in new["devices"]:
        path = folder / f"{section['backend']}.json"
        report = json.loads(path.read_text())
        (saved,) = report["devices"]
        if saved["device"] != section["device"]:
            print(f"{path.name} names {saved['device']}, and these are from {section['device']}")
        saved["tables"] |= section["tables"]
        for name, version in new["libraries"].items():
            report["libraries"].setdefault(name, version)
        path.write_text(json.dumps(report, separators=(",", ":")) + "\n")


def main() -> None:
    from dpreduce._bench.chart import draw

    for results in sys.argv[1:]:
        merge(Path(results))
    for page in PAGES:
        page.write_text(rewritten(page.read_text()))
    for backend, section in sections().items():
        for name in CHARTS:
            if chart := draw([section | {"tables": {name: section["tables"].get(name)}}]):
                (ROOT / f"docs/charts/{name}-{backend}.svg").write_bytes(chart)


if __name__ == "__main__":
    main()
