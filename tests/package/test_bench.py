"""dpreduce bench: its tables, its checks and its files."""

import json
import shutil
import sys
from importlib.util import find_spec
from unittest import mock
from xml.etree import ElementTree

import pytest
import write_performance
from subprocesses import run_python

import dpreduce as dr
from dpreduce._bench import contests_table
from dpreduce._bench.gemm_table import half_table
from dpreduce._bench.jobs import HALF_JOBS
from dpreduce._bench.operators import OPERATORS
from dpreduce._bench.sweep import FUNCTIONS, POINTS
from dpreduce._bench.targets import find_target
from dpreduce._cli.main import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def bench(*words, backend="host"):
    return main(["bench", "--backend", backend, "--quick", *words])


def saved(folder, name="dpreduce-bench"):
    (device,) = json.loads((folder / f"{name}.json").read_text())["devices"]
    words = " ".join(ElementTree.parse(folder / f"{name}.svg").getroot().itertext())
    return device, words


@pytest.mark.backend("host")
def test_the_usual_tables_go_to_the_screen_a_json_file_and_a_chart(capsys, folder):
    assert bench() == 0
    printed, (device, chart) = capsys.readouterr().out, saved(folder)
    assert {name: len(table) for name, table in device["tables"].items()} == {
        "rows": 20,
        "fused": 13,
        "gemm": 4,
        "general": 4,
        "fuse": 5,
        "programs": 8,
        "products": 6,
        "scripts": 13,
        "groups": 13 if find_spec("xarray") else 10,
        "order": 10,
        "scans": 8,
    }
    ceiling = device["ceiling"]["gigabytes_per_second"]
    assert f"read ceiling {ceiling:.1f} GB/s" in printed
    for line in device["tables"]["rows"]:
        speeds = line["gigabytes_per_second"]
        assert line["share_of_ceiling"] == pytest.approx(speeds["dpreduce"] / ceiling)
        assert line["ratios"]["NumPy"] == pytest.approx(speeds["dpreduce"] / speeds["NumPy"])
    labels = [line["label"] for table in device["tables"].values() for line in table]
    assert all(label in printed and label in chart for label in labels)


@pytest.mark.backend("host")
def test_every_point_of_the_sweep_is_run_and_right(folder):
    assert bench("--table", "sweep", "--output", "sweep") == 0
    lines = saved(folder, "sweep")[0]["tables"]["sweep"]
    assert len(lines) == len(POINTS) * len(FUNCTIONS)
    assert all(line["right"] and line["share_of_ceiling"] > 0 for line in lines)


@pytest.mark.backend("host")
@pytest.mark.parametrize("installed", [True, False])
def test_the_sweep_reaches_bfloat16_in_a_fresh_process(installed):
    printed = run_python(f"""
        import sys
        if not {installed}:
            sys.modules["ml_dtypes"] = sys.modules["jax"] = None  # JAX needs it
        from dpreduce._cli.main import main
        sys.exit(main("bench --backend host --quick --table sweep --only bfloat16".split()))
    """)
    assert ("of 20 are below" if installed else "has no such array") in printed


@pytest.mark.parametrize(
    ("table", "only", "count"),
    [
        ("sweep", "rows reversed", 20),
        ("small", "sum float32 1000 ", 1),
        ("gemm", "k-means", 1),
        ("general", "general", 4),
        ("windows", "max of 3000", 2),
        ("scripts", "routes", 1),
        ("operators", "as an Operator", 6),
    ],
)
def test_tables_on_each_back_end(lib, folder, table, only, count):
    if lib.module == "torch":
        pytest.skip("a back end has one library that holds its arrays")
    assert bench("--table", table, "--only", only, backend=lib.backend) == 0
    assert len(saved(folder)[0]["tables"][table]) == count - (table == "general" and not lib.fp64)


@pytest.mark.backend("host")
def test_the_peers_of_the_operators_give_the_same_answers():
    pytest.importorskip("pandas"), pytest.importorskip("scipy")
    small = [x._replace(shape=(250, 70) if x.shape[1:] else (999,)) for x in OPERATORS]
    records = contests_table.table(find_target("host"), small, quick=True)
    assert len(records) == 18
    assert all(x["right"] and len(x["seconds"]) > 1 for x in records)
    assert not {"pandas", "SciPy"} & {name for x in records for name in x["inexact_peers"]}


@pytest.mark.backend("host")
def test_one_table_is_merged_into_the_measurements(folder):
    shutil.copy(write_performance.ROOT / "docs/measurements/host.json", folder)
    (before,) = json.loads((folder / "host.json").read_text())["devices"]
    assert bench("--table", "operators", "--only", "sum as") == 0
    results = folder / "dpreduce-bench.json"
    with pytest.raises(SystemExit, match="quick run"):
        write_performance.merge(results, folder)
    results.write_text(results.read_text().replace('"--quick",', ""))
    write_performance.merge(results, folder)
    (after,) = json.loads((folder / "host.json").read_text())["devices"]
    assert write_performance.table({"host": after}, "operators").count("times one sum") == 3
    del after["tables"]["operators"]
    before["tables"].pop("operators", None)
    assert after == before


@pytest.mark.backend("host")
def test_the_table_of_threads_starts_from_one(folder):
    assert bench("--table", "threads", "--only", "argmin") == 0
    (line,) = saved(folder)[0]["tables"]["threads"]
    assert next(iter(line["gigabytes_per_second"])) == "1"


@pytest.mark.backend("host")
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sum", ["--only", "sum float32 8192"]),
        ("softmax", ["--only", "softmax 8192"]),
        ("softmax", ["--only", "softmax float32 8192"]),
        ("logsumexp", ["--only", "logsumexp"]),
        ("vecdot", ["--only", "vecdot"]),
        ("gemm", ["--only", "split-K"]),
        ("group_reduce", ["--only", "by 16 labels"]),
        ("nanmedian", ["--only", "nanmedian"]),
        *((name, ["--table", "sweep", "--only", "int16 16384"]) for name in FUNCTIONS),
        ("var", ["--table", "small", "--only", "var float32 1000 "]),
        ("var", ["--table", "threads", "--only", "var"]),
        ("reduce", ["--table", "operators", "--only", "sum as an Operator, axis 1"]),
        ("recurrence", ["--table", "operators", "--only", "recurrence, axis 1"]),
        ("ewm", ["--table", "operators", "--only", "ewm mean, axis 1"]),
        ("moving", ["--table", "operators", "--only", "of 40, axis 1"]),
        ("skew", ["--table", "operators", "--only", "skew, axis 1"]),
    ],
)
def test_a_wrong_answer_fails(name, words, monkeypatch, capsys):
    right, plan = getattr(dr, name), dr.explain(dr.gemm, [[1.0]], [[1.0]])
    monkeypatch.setattr(dr, name, lambda *args, **keywords: right(*args, **keywords) * 1.001)
    monkeypatch.setattr(dr, "explain", lambda *args, **keywords: plan)
    assert bench(*words) == 1
    assert "WRONG" in capsys.readouterr().out


@pytest.mark.backend("sycl")
@pytest.mark.parametrize(
    ("table", "only"), [("deferred", "routes"), ("applications", "arcs"), ("first-runs", "arcs")]
)
def test_the_tables_of_unchanged_scripts(folder, table, only):
    assert bench("--table", table, "--only", only, backend="sycl") == 0
    (record,) = json.loads((folder / "dpreduce-bench.json").read_text())["devices"][0]["tables"][
        table
    ]
    assert record["seconds"].keys() == {"dpreduce", "dpnp"}


@pytest.mark.backend("host")
@pytest.mark.parametrize("spoiled", ["result", "argument"])
def test_a_script_is_checked_in_its_results_and_its_arguments(spoiled, monkeypatch, capsys):
    def spoiling(script):
        def run(xp, lower, right):
            result = script(xp, lower, right).copy()
            (result if spoiled == "result" else lower)[5, 5] += 0.001
            return result

        return run

    monkeypatch.setattr(dr, "fuse", spoiling)
    assert bench("--table", "scripts", "--only", "layers") == 1
    assert "WRONG" in capsys.readouterr().out


@pytest.mark.backend("host")
def test_the_manual_shows_the_scripts_and_leaves_the_controls_out_of_their_mean(
    monkeypatch, folder
):
    monkeypatch.setattr(dr, "fuse", lambda function: function)
    assert bench("--table", "scripts") == 0
    found = {"host": saved(folder)[0]}
    for record in found["host"]["tables"]["scripts"]:
        is_control = record["label"].split()[1] in ("powers", "tally")
        record["seconds"] = {"dpreduce": 1, "NumPy": 0.5 if is_control else 3}
    assert "| tally (256) | 1000 | **0.50x** NumPy |" in write_performance.table(found, "scripts")
    for name in "scripts", "headlines":
        assert write_performance.table(found, name).endswith("| 3.00x (3.00x) |")


@pytest.mark.backend("host")
def test_without_matplotlib_the_json_is_still_written(monkeypatch, capsys, folder):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert bench("--only", "argmin") == 0
    assert "pip install matplotlib" in capsys.readouterr().out
    assert [path.name for path in folder.iterdir()] == ["dpreduce-bench.json"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--only", "mode"], "argmin float32 2^20x32"),
        (["--output", "no/such/folder"], "a folder that can be written"),
    ],
)
def test_bad_arguments_are_refused_before_any_timing(words, complaint, capsys):
    with pytest.raises(SystemExit):
        main(["bench", *words])
    printed = capsys.readouterr()
    assert complaint in printed.err
    assert not printed.out


def test_the_manuals_figures_are_those_that_were_measured():
    for page in write_performance.PAGES:
        text = page.read_text()
        assert "<!-- table " in text
        assert write_performance.rewritten(text) == text, "run tools/write_performance.py"
    tables = (
        x for section in write_performance.sections().values() for x in section["tables"].values()
    )
    assert all(record.get("right", True) for table in tables for record in table)


@pytest.mark.backend("host")
def test_the_halves_are_timed_and_checked_in_other_layouts(monkeypatch):
    host, job = find_target("host"), HALF_JOBS[0]._replace(rows=64, columns=32, depth=24)
    as_a_gpu = host._replace(is_gpu=True, unfused={"NumPy": host.unfused["NumPy"]})
    (record,) = half_table(as_a_gpu, [job], quick=True)
    assert record["right"]
    assert list(record["layouts"]) == ["a transposed", "b transposed", "ragged views", "ragged"]

    def blind_to_strides(a, b, gemm=dr.gemm, **keywords):
        return gemm(a, b.ravel("K").reshape(b.shape), **keywords)

    monkeypatch.setattr(dr, "gemm", blind_to_strides)
    monkeypatch.setattr(dr, "explain", lambda *_, **__: mock.Mock(why="", unit=None, teams=1))
    assert not half_table(as_a_gpu, [job], quick=True)[0]["right"]
