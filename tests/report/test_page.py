"""`simshard report`."""

import re
from html.parser import HTMLParser

import numpy as np
from in_process import invoke
from samples import HOSTILE, PRESSURE, write_run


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
    sections = dict(re.findall(r"<h2>(.*?)</h2>(.*?)(?=<h2>|$)", page, re.S))
    assert "&lt;img src=x&gt;" in sections["Parameter coverage"]
    assert PRESSURE in sections["Field distributions"]
    assert re.findall(r"<tr><td>(\w+)", sections["Outliers"]) == ["wild"]
    assert "wild, in" in sections["Samples"]
    assert "&lt;img src=x&gt;" in sections["Quarantine"]
    assert "ingest: 13 added" in sections["History"]
