"""`simshard report`."""

import html
import re
import shutil
from html.parser import HTMLParser

import campaigns
import numpy as np
import pytest
from in_process import invoke
from meshes import read_noting
from samples import HOSTILE, PRESSURE, flip, sample, write_run, write_runs

import simshard
from simshard import Sample
from simshard.model.tree import child
from simshard.report import charts
from simshard.report.page import write_report

SPLITS = ("train", "validation", "test", "test_out_of_distribution")

# Returns the numbers, dates and sizes on the page that lie on more than one line.
BROKEN_NUMBERS = r"""() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
    while (walker.nextNode()) {
        for (const found of walker.currentNode.data.matchAll(/-?\d[\d.,:eT+-]*( kB)?/g)) {
            const range = new Range();
            range.setStart(walker.currentNode, found.index);
            range.setEnd(walker.currentNode, found.index + found[0].length);
            const tops = [...range.getClientRects()].map(box => box.top);
            if (new Set(tops).size > 1) broken.push(found[0]);
        }
    }
    return broken;
}"""


def sections_of(page):
    page = page.replace("<wbr>", "")
    return dict(re.findall(r"<h2>(.*?)</h2>(.*?)(?=<h2>|$)", page, re.S))


def described(section):
    return [html.unescape(text) for text in re.findall(r'<img alt="(.*?)"', section)]


def outliers_in(section):
    return re.findall(r'data-column="Run">(\w+)', section)


@pytest.fixture
def report(out, tmp_path):
    return lambda: sections_of(write_report(out, tmp_path / "page.html").path.read_text())


@pytest.fixture
def figures(monkeypatch):
    """The figure of each chart, which is then not rendered."""
    made = []
    monkeypatch.setattr(charts, "to_image", made.append)
    monkeypatch.setattr(charts, "to_png", lambda _: b"")
    return made


@pytest.fixture
def browser():
    """A page in Chromium, which reaches no network."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline).new_page()


def assert_fits(browser, width):
    """Neither the page nor any of its tables must be scrolled sideways."""
    assert browser.evaluate("document.documentElement.scrollWidth") == width
    excess = "tables => tables.map(table => table.offsetWidth - table.parentNode.clientWidth)"
    assert max(browser.locator("table").evaluate_all(excess)) <= 0, width


def plot(figures, across, up):
    found = (axes for figure in figures for axes in figure.axes)
    return next(axes for axes in found if (axes.get_xlabel(), axes.get_ylabel()) == (across, up))


def crosses(axes):
    to_data = axes.transAxes + axes.transData.inverted()
    return to_data.transform(np.asarray(axes.collections[-1].get_offsets()))


def test_the_report_is_one_page_in_which_users_text_stays_text(stages, runs, tmp_path):
    for number in range(12):
        write_run(runs, f"run_{number}", number, mach=number / 10, re=10.0**number, wing=HOSTILE)
    write_run(runs, "wild", 50, pressure=np.arange(16) * 1e3, mach=0.5, re=1.0, wing="b")
    (runs / f"{HOSTILE}.npz").write_text("x")
    stages.ingest(splits={"fractions": {"train": 0.6, "test": 0.4}})
    assert invoke("report", "out", cwd=tmp_path).stdout == "Wrote out-report.html.\n"
    page = (tmp_path / "out-report.html").read_text()

    links = []
    parser = HTMLParser()
    parser.handle_starttag = lambda _, found: links.extend(
        v for k, v in found if k in ("src", "href")
    )
    parser.feed(page)
    assert (len(links) >= 6, {link[:22] for link in links}) == (True, {"data:image/png;base64,"})
    found = sections_of(page)
    assert "&lt;img src=x&gt;" in found["Parameter coverage"]
    assert PRESSURE in found["Field distributions"]
    assert outliers_in(found["Outliers"]) == ["wild"]
    assert "wild, in" in found["Outliers"]
    assert described(found["Outliers"]) == ["pressure", "pressure, own scale"]
    assert "&lt;img src=x&gt;" in found["Quarantine"]
    assert "1 run in quarantine had no parameters" in found["Results"]
    assert "ingest: 13 added" in found["History"]


def test_the_page_fits_a_phone_and_a_desktop_and_its_legend_has_every_split(
    stages, runs, out, tmp_path, browser
):
    for number in range(24):
        long = {"a_field_with_a_name_of_32_letter": np.arange(16.0) * (1 + 1e4 * (number == 5))}
        name = f"{'long' * 20}_{number}"
        write_run(runs, name, number, **long, **{"w" * 32: number / 7, "shape": "x" * 200})
    (runs / f"{'broken' * 20}.npz").write_text("x")
    stages.ingest(splits={"fractions": dict.fromkeys(SPLITS, 0.25)})
    browser.goto(write_report(out, tmp_path / "page.html").path.as_uri())
    for width in (390, 800, 920, 1280):
        browser.set_viewport_size({"width": width, "height": 800})
        assert_fits(browser, width)
        # Their text is 15 pixels high.
        sizes = browser.evaluate("[...document.images].map(i => i.width / i.naturalWidth)")
        assert min(sizes) > 0.6
    assert set(SPLITS) <= set(browser.locator(".legend").first.inner_text().split())


def test_no_number_is_broken_across_lines(stages, runs, out, tmp_path, figures, browser):
    for number in range(16):
        shear = -1.234567e-7 * np.arange(1, 17) * (1 + number / 50 + 100 * (number == 5))
        numbers = {"nu": -1.234567e-7 * (number + 1), "Re": 1234567.0 * (number + 1)}
        write_run(runs, f"wing_sweep_case_{number}", number, wallShearStress_z=shear, **numbers)
    write_run(runs, "low", 99, k=np.full(16, -1.234567e-7))
    checks = {"fields": {"k": {"min": -1e-9}}}
    stages.ingest(splits={"fractions": dict.fromkeys(SPLITS, 0.25)}, checks=checks)
    browser.goto(write_report(out, tmp_path / "page.html").path.as_uri())
    text = browser.inner_text("body")
    assert all(part in text for part in ("to -1.23457e-07", "usually -", "-1e-09", " kB"))
    for width in range(345, 1300, 35):
        browser.set_viewport_size({"width": width, "height": 800})
        assert (width, browser.evaluate(BROKEN_NUMBERS)) == (width, [])
        assert_fits(browser, width)


def test_a_sweeps_results_are_charted_with_its_quarantined_runs(init, runs, figures, tmp_path):
    campaigns.openfoam(runs)
    init()
    found = sections_of(write_report(tmp_path / "dataset", tmp_path / "a.html").path.read_text())
    assert described(found["Results"])[:2] == ["Cd against nu", "Cd against U_inlet_0"]
    assert described(found["Parameter coverage"])[:2] == [
        "Histogram of nu",
        "Histogram of U_inlet_0",
    ]
    axes = plot(figures, "U_inlet_0", "Cd")
    bottom = axes.get_ylim()[0]
    assert crosses(axes) == pytest.approx(np.array([[0.4, bottom], [0.5, bottom]]))
    charted = [path.split("/", 2)[-1] for path in described(found["Field distributions"])]
    assert {"CellCenterFields/p", "plates/p"} <= set(charted)
    assert not {"CellCenterFields/U_2", "plates/U_0", "plates/phi"} & set(charted)
    assert re.search("Zero everywhere.*plates/U_0", found["Field distributions"])
    assert "p on the walls" in described(found["Samples"])


def test_the_walls_get_charts_however_many_fields_come_first(runs, out, figures, report):
    campaigns.openfoam(runs)
    cases = sorted(path for path in runs.iterdir() if path.is_dir())

    def with_many_fields(number):
        case = read_noting(cases[number])[0]
        time = case.times[-1]
        for field in range(24):
            case[f"pressure{field}", time] = case["p", time] + field
        return case

    simshard.save_to_disk(out, with_many_fields, {"train": [0, 1]})
    found = report()
    charted = described(found["Field distributions"])
    assert len(charted) == 24
    assert {"Base_3_3/Zone/CellCenterFields/p", "Base_3_3/Zone/plates/p"} <= set(charted)
    assert re.search("No chart for .*pressure23.*inlet/p", found["Field distributions"])


def test_a_quarantined_result_is_marked_at_its_value_unless_it_is_far_out(
    stages, runs, figures, report
):
    for number in range(6):
        write_run(runs, f"run_{number}", number, angle=float(number), Cd=1 + number / 10)
    for name, drag in (("near", 1.8), ("wild", 1e80)):
        write_run(runs, name, 9, pressure=np.full(16, np.nan), angle=2.5, Cd=drag)
    stages.ingest(problem={"inputs": ["angle"], "outputs": ["Cd"]})
    report()
    axes = plot(figures, "angle", "Cd")
    assert crosses(axes) == pytest.approx(np.array([[2.5, 1.8], [2.5, axes.get_ylim()[1]]]))
    assert axes.get_ylim()[1] < 2


@pytest.mark.parametrize("count", [5, 9])
def test_every_parameter_is_in_a_scatter_plot_on_its_own_scale(
    stages, runs, figures, report, count
):
    random = np.random.default_rng(0)
    for number in range(20):
        others = {f"x{index}": random.random() for index in range(count - 1)}
        write_run(runs, f"run_{number}", number, **others, Re=10 ** (4 + number / 10), Cd=number)
    stages.ingest(problem={"inputs": ["Re"], "outputs": ["Cd"]})
    found = report()
    pairs = [each for each in described(found["Parameter coverage"]) if " against " in each]
    assert len({name for pair in pairs for name in pair.split(" against ")}) == count
    assert (len(pairs), "too many" in found["Parameter coverage"]) in ((10, False), (8, True))
    axes = plot(figures, f"x{count - 2}", "Re")
    assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "log")
    assert plot(figures, "Re", "Cd").get_xscale() == "log"


def test_the_report_shows_the_schema_and_takes_no_name_for_a_result(stages, runs, figures, report):
    for number in range(3):
        write_run(runs, f"run_{number}", number, drag=float(number), gain=number**2.0)
    stages.ingest(
        schema={"drag": {"units": HOSTILE}, "gain": {"units": "dB"}, "pressure": {"units": "Pa"}},
        problem={"inputs": ["pressure"], "outputs": ["gain"]},
    )
    found = report()
    assert re.findall(r"<summary>(\w+)", found["Schema"])[:3] == ["Inputs", "Outputs", "Parameters"]
    text = re.sub(r"</?span.*?>", "", found["Schema"])
    assert all(part in text for part in ("(point: 16)", ">Pa<", "&lt;img src=x&gt;"))
    assert not any("<img src=x" in section for section in found.values())
    assert described(found["Results"]) == ["gain against drag"]
    labels = {text for f in figures for a in f.axes for text in (a.get_xlabel(), a.get_ylabel())}
    assert {"gain [dB]", "mean [Pa]"} <= labels


def test_rounding_is_no_outlier_but_a_small_field_can_have_one(stages, runs, figures, report):
    random = np.random.default_rng(0)
    for number in range(12):
        wave = np.tile([1.0, -1], 8) * (1 + number / 100)
        wave[:2] = (3e-17 * (number == 3), 0)
        velocity = np.column_stack([1 + random.random(16), wave * 1e-18 * (number == 4)])
        permeability = (1 + random.random(16)) * (1e-13 if number == 7 else 1e-15)
        fields = {"pressure": np.roll(wave, -2), "U": velocity, "permeability": permeability}
        fields["T"] = np.linspace(0, 1 + 1e-3 * (number == 5) + 1e-5 * number, 16)
        write_run(runs, f"run_{number}", number, **fields)
    stages.ingest()
    found = report()
    assert outliers_in(found["Outliers"]) == ["run_7"]
    assert re.search(r"rounding: \S+/U_1\.", found["Field distributions"])


def test_the_top_of_a_sweep_over_decades_is_no_outlier(stages, runs, figures, report):
    for number, load in enumerate([*np.geomspace(1, 1000, 30), 1e6]):
        write_run(runs, f"run_{number}", number, pressure=np.linspace(1, 2, 16) * load)
    stages.ingest()
    assert outliers_in(report()["Outliers"]) == ["run_30"]


def test_a_damaged_sample_gets_a_sentence_in_place_of_its_pictures(stages, runs, out, report):
    write_run(runs, "only", 0, side=40)
    stages.ingest()
    (shard,) = out.glob("data/train/*.tar")
    flip(shard, shard.stat().st_size // 2)
    assert "does not match its checksum" in report()["Samples"]


@pytest.mark.parametrize("files", ["data/train/*.tar", "index/train/*.json"])
def test_damage_that_the_report_meets_is_recorded_and_shown_at_its_top(
    stages, runs, out, tmp_path, figures, files
):
    write_run(runs, HOSTILE, 0, side=40)
    stages.ingest()
    (file,) = out.glob(files)
    whole = file.read_bytes()
    flip(file, len(whole) // 2)
    command = f"simshard verify --repair {out}"
    assert command in invoke("report", "out", cwd=tmp_path).stdout
    page = (tmp_path / "out-report.html").read_text()
    (heading, section), *_ = sections_of(page).items()
    assert (heading, page.index("<h2>") < page.index("<table")) == ("Damage", True)
    assert all(part in section for part in (file.name, command, "&lt;img src=x&gt;"))
    assert command in invoke("info", "out", cwd=tmp_path).stdout

    assert stages.repair().ok
    assert invoke("report", "out", cwd=tmp_path).stdout == "Wrote out-report.html.\n"
    assert "Damage" not in sections_of((tmp_path / "out-report.html").read_text())


def test_known_damage_is_shown_though_the_report_reads_none_of_it(
    stages, runs, out, figures, report
):
    write_runs(runs, range(6))
    stages.ingest(shard_samples=1)
    shard = sorted(out.glob("data/train/*.tar"))[1]
    shard.unlink()
    assert "Damage" not in report()
    stages.audit()
    assert shard.name in report()["Damage"]


@pytest.mark.parametrize(("count", "has_looked"), [(1, False), (7, False), (8, True)])
def test_too_few_samples_are_not_said_to_have_no_outliers(
    stages, runs, figures, report, count, has_looked
):
    for number in range(count):
        write_run(runs, f"run_{number}", number, pressure=np.linspace(1, 2 + number / 10, 16))
    stages.ingest()
    section = report()["Outliers"]
    assert ("None." in section, "at least 8 samples" in section) == (has_looked, not has_looked)


def test_what_too_few_samples_have_is_named_as_not_searched_for_outliers(
    stages, runs, figures, report
):
    for number in range(9):
        rare = {"k": np.arange(16.0) * 1000**number, "Cd": 1000.0**number} if number < 3 else {}
        pressure = np.linspace(1, 2 + number / 10, 16)
        write_run(runs, f"run_{number}", number, pressure=pressure, **rare)
    stages.ingest(problem={"inputs": ["pressure"], "outputs": ["Cd"]})
    section = report()["Outliers"]
    assert "None." not in section
    assert re.search(r"fewer than 8 samples have them: \S+/k, Global/Cd\.", section)


def test_samples_without_numbers_are_not_said_to_have_no_outliers(out, figures, report):
    simshard.save_to_disk(out, lambda key: {"__key__": key, "txt": "a"}, {"train": range(9)})
    assert "no numeric field or result" in report()["Outliers"]


def test_only_a_folder_that_was_ingested_into_says_that_its_quarantine_is_empty(
    stages, runs, out, figures, report
):
    write_run(runs, "only", 0)
    stages.ingest()
    assert "Nothing is in quarantine." in report()["Quarantine"]
    shutil.rmtree(out / ".simshard")  # as in a download
    assert "Not known" in report()["Quarantine"]


def test_a_single_sample_is_not_said_to_have_nothing_that_varies(stages, runs, figures, report):
    write_run(runs, "only", 0, mach=0.5, Cd=1.0)
    stages.ingest()
    assert "at least two samples" in report()["Results"]


def test_a_dataset_whose_samples_were_all_removed_has_a_report(stages, runs, report):
    write_run(runs, "only", 0)
    stages.ingest()
    stages.remove("only")
    found = report()
    assert "There are none." in found["Samples"]
    assert list(found) == ["Samples", "Quarantine", "History"]


def test_a_diverged_result_is_an_outlier_and_does_not_flatten_its_chart(
    stages, runs, figures, report
):
    for number, viscosity in enumerate([0, *np.geomspace(1e-6, 0.1, 11)]):
        drag = 1e6 if number == 4 else 1 + number / 10
        write_run(runs, f"run_{number}", number, viscosity=viscosity, Cd=drag)
    stages.ingest(problem={"inputs": ["viscosity"], "outputs": ["Cd"]})
    found = report()
    assert (outliers_in(found["Outliers"]), described(found["Outliers"])) == (
        ["run_4"],
        ["pressure"],
    )
    axes = plot(figures, "viscosity", "Cd")
    assert (axes.get_ylim()[1] < 3, axes.get_xscale()) == (True, "symlog")
    assert crosses(axes)[0, 1] == pytest.approx(axes.get_ylim()[1])


def test_zones_that_differ_between_samples_count_as_one(out, figures, report):
    def named(number):
        made = sample(0, pressure=np.arange(16.0) * (1000 if number == 3 else 1 + number / 100))
        child(child(made.data[0], "Base_2_2"), "Zone")[0] = f"case_{number}"
        return Sample(made.data, f"run_{number}")

    simshard.save_to_disk(out, named, {"train": range(10)})
    found = report()
    assert described(found["Field distributions"]) == ["Base_2_2/*/VertexFields/pressure"]
    assert outliers_in(found["Outliers"]) == ["run_3"]
    assert "pressure, own scale" in described(found["Outliers"])
