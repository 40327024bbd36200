import json
import shutil
from xml.etree import ElementTree

import networkx as nx
import pytest

import whofriends
from whofriends.cli import main
from whofriends.sim.results.report_checksum import append_checksum
from whofriends.sim.results.storage import lock_output_directory


@pytest.fixture
def directory(ring_result, tmp_path):
    return shutil.copytree(ring_result.directory, tmp_path / "run")


@pytest.mark.slow
def test_command_writes_page_and_every_chart(directory, tmp_path, capsys):
    assert main(["report", str(directory), "--figures", str(tmp_path / "figures")]) == 0
    assert capsys.readouterr().out == f"{directory / 'report.html'}\n"
    charts = list((tmp_path / "figures").glob("*.svg"))
    assert len(charts) == (directory / "report.html").read_text("utf-8").count("<figure") > 5
    for chart in charts:
        assert ElementTree.parse(chart).getroot().tag.endswith("svg")
        assert chart.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["run/report.html", "run/page.html", "page.html"])
def test_edited_report_is_never_replaced(directory, tmp_path, name, overwrite):
    path = whofriends.report(directory, tmp_path / name)
    edited = path.read_bytes().replace(b"<main", b"<p>A note</p><main")
    path.write_bytes(edited)
    with pytest.raises(whofriends.BadInput, match=f"{name}: .* will not be replaced"):
        whofriends.report(directory, path, overwrite=overwrite)
    assert path.read_bytes() == edited


def test_earlier_report_is_replaced_by_default_only_in_result_directory(directory, tmp_path):
    earlier = append_checksum(b'<meta name="generator" content="whofriends 0">')
    for path in (directory / "report.html", tmp_path / "page.html"):
        path.write_bytes(earlier)
    assert whofriends.report(directory).read_bytes() != earlier
    with pytest.raises(whofriends.BadInput, match=r"exists already.*--overwrite"):
        whofriends.report(directory, tmp_path / "page.html")
    assert (
        whofriends.report(directory, tmp_path / "page.html", overwrite=True).read_bytes() != earlier
    )


@pytest.mark.parametrize("name", ["summary.json", "link.html"])
def test_report_replaces_no_result_file_or_symlink(directory, tmp_path, name):
    (directory / "link.html").symlink_to(tmp_path / "absent.html")
    with pytest.raises(whofriends.BadInput, match=name):
        whofriends.report(directory, directory / name, overwrite=True)
    assert whofriends.Result.open(directory).digest and (directory / "link.html").is_symlink()


@pytest.mark.slow
def test_overwrite_replaces_only_generated_figures(tmp_path):
    figures, page = tmp_path / "figures", tmp_path / "page.html"
    first, second = (whofriends.run("ping", set={"world.peers": count}) for count in (3, 4))
    whofriends.report(first, page, figures=figures)
    chart = next(figures.glob("*.svg"))
    with lock_output_directory(figures) as locked_directory:
        locked_directory.write_files({"stale.svg": b"<svg/>"}, "figure")
    (figures / "user.svg").write_text("user data")
    with pytest.raises(whofriends.BadInput, match="--overwrite"):
        whofriends.report(second, tmp_path / "second.html", figures=figures)
    whofriends.report(second, page, figures=figures, overwrite=True)
    assert (figures / "user.svg").exists() and not (figures / "stale.svg").exists()
    chart.write_text("user data")
    page_content = page.read_bytes()
    with pytest.raises(whofriends.BadInput, match=chart.name):
        whofriends.report(first, page, figures=figures, overwrite=True)
    assert (chart.read_text(), page.read_bytes()) == ("user data", page_content)


def test_reports_and_figures_in_result_directory_are_deleted_with_the_result(tmp_path):
    result = whofriends.run("ping", set={"world.peers": 3}, out=tmp_path)
    names = sorted(tmp_path.iterdir())
    whofriends.report(tmp_path, figures=tmp_path / "charts/all")
    whofriends.report(result, tmp_path / "page.html")
    result.save(tmp_path, overwrite=True)
    assert sorted(tmp_path.iterdir()) == names


def test_sweep_directory_gets_a_sweep_report(tmp_path):
    world = {"kind": "ring", "peers": 51, "spread": 10, "resolution": 5}
    scenario = {"world": world, "protocol": {"kind": "friends"}}
    vary = {"protocol.refine": ["none", "paper"]}
    sweep = whofriends.sweep(scenario, vary=vary, seeds=2, out=tmp_path / "sweep", processes=1)
    assert "Paired differences" in whofriends.report(tmp_path / "sweep").read_text("utf-8")
    assert sweep._repr_html_().count("<img") == 2


def delete_summary_key(directory):
    summary = json.loads((directory / "summary.json").read_text())
    del summary["events"]
    (directory / "summary.json").write_text(json.dumps(summary))


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda directory: (directory / "summary.json").unlink(), "contains no run"),
        (
            lambda directory: (directory / "peers.parquet").write_text("x"),
            "peers.parquet: cannot be read",
        ),
        (lambda directory: (directory / "timeline.parquet").unlink(), "no timeline table"),
        (delete_summary_key, "not a valid result directory (KeyError: 'events')"),
        (lambda directory: (directory / "report.html").mkdir(), "is a directory"),
    ],
)
def test_invalid_directory_gets_one_error_message(directory, corrupt, cause, capsys):
    corrupt(directory)
    assert main(["report", str(directory)]) == 2
    message = capsys.readouterr().err
    assert cause in message and message.count("\n") == 1


def test_result_in_memory_needs_a_file_name(build_sweep):
    with pytest.raises(whofriends.BadInput, match="out="):
        whofriends.report(build_sweep({}, lambda seed: seed))


def test_notebook_output_has_charts_and_no_script_or_markup(markup_result):
    cell = markup_result._repr_html_()
    assert cell.count('src="data:image/svg+xml') == cell.count("<img") == 2
    assert "<script" not in cell and "<b>" not in cell
    assert len(cell) < 200_000


def test_overlay_converts_to_networkx(ring_result, tmp_path):
    graph = ring_result.to_networkx()
    assert [sorted(graph[peer]) for peer in range(201)] == [
        list(output) for output in ring_result.outputs
    ]
    assert graph.nodes[5]["error"] == ring_result.peers["error"][5]
    assert nx.number_weakly_connected_components(graph) == ring_result["overlay.components"]
    nx.write_graphml(graph, tmp_path / "overlay.graphml")
    assert nx.utils.edges_equal(
        whofriends.Result.open(ring_result.directory).to_networkx().edges, graph.edges
    )


def test_networkx_conversion_requires_stored_links(markup_result):
    with pytest.raises(whofriends.BadInput, match="--links"):
        whofriends.Result.open(markup_result.directory).to_networkx()
