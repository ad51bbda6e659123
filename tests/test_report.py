"""The report, as a parser and as a browser read it, and the demo that ends with one."""

import base64
import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest

import gfdb

HOSTILE = "<script>document.title='x'<\\script><img src=x onerror=alert(1)> \"$a^$ &amp;"
PROBE = """<script>addEventListener("load", () => {
  const all = query => [...document.querySelectorAll(query)];
  const own = all("*").filter(one => one !== all("script").at(-1));
  document.body.textContent = JSON.stringify({
    title: document.title,
    tags: [...new Set(own.map(one => one.localName))],
    widths: all("img").map(image => image.naturalWidth),
    addresses: all("[src], [href]").map(one => (one.src ?? one.getAttribute("href")).slice(0, 5)),
    requests: performance.getEntriesByType("resource").map(entry => entry.name),
    texts: all("h2, th, td").map(one => one.textContent),
    overflow: document.documentElement.scrollWidth - innerWidth,
  });
})</script>"""


def sections(path):
    parts = re.findall(r"<h2>(.*?)</h2>(.*?)</section>", Path(path).read_text(), re.S)
    return {html.unescape(name): body for name, body in parts}


def rows(body):
    head, *lines = (
        re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", line) for line in re.findall("<tr>.*", body)
    )
    return [dict(zip(head, line, strict=True)) for line in lines]


def pictures(body):
    return [base64.b64decode(text).decode() for text in re.findall(r'base64,([^"]*)', body)]


def test_the_demo_goes_from_reads_to_a_report(shell, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    ran = shell("demo")
    assert ran.status == 0, ran.err
    assert len(ran.out.splitlines()) < 70
    [page] = tmp_path.glob("*/report.html")
    assert page.as_uri() in ran.out
    found, study = sections(page), gfdb.connect(page.parent / "study")
    assert list(found) == study.tables()
    assert 'class="note"' not in page.read_text()
    for name in "reads", "kmers", "mappings", "variants", "contigs", "phylogeny", "clusters":
        assert f"of {len(study[name].collect()):,} rows" in found[name]
        assert pictures(found[name])
    assert "made by <b>count_kmers</b>" in found["kmers"]
    assert "k = 31" in found["kmers"]
    assert "reads = &quot;reads&quot;" in found["kmers"]
    assert [row["bases"] for row in rows(found["reads"])] == ["600,000"] * 2
    distinct = study["kmers"].filter(sample="south").collect()
    assert rows(found["kmers"])[1]["distinct_kmers"] == f"{len(distinct):,}"
    assert rows(found["phylogeny"]) == [{"trees": "1", "leaves": "8"}]
    assert "with the table clusters" in found["components"]
    assert ">gene2<" in pictures(found["mappings"])[0]


def test_broken_tables_leave_the_rest(shell, here):
    db = gfdb.connect("db")
    db["empty"] = pl.DataFrame({"item": ["a"], "cluster": [1]}).clear()
    db["cycle"] = pl.DataFrame({"node": [1, 2], "parent": [2, 1]})
    db["odd"] = pl.DataFrame({"list": [[1, 2]], "bytes": [b"\xff"], "nothing": [None]})
    db["sound"] = pl.DataFrame({"item": list("abc"), "cluster": [1, 1, None]})
    Path("db/damaged.parquet").write_bytes(b"PAR1")
    ran = shell("report", "db", "-o", "x.html")
    assert (ran.status, "damaged" in ran.err) == (0, True)
    found = sections("x.html")
    assert "is damaged or is not Parquet" in found["damaged"]
    assert "has a cycle" in found["cycle"]
    assert "of 0 rows" in found["empty"]
    assert rows(found["odd"])[0]["list"] == "[1, 2]"
    assert rows(found["sound"]) == [{"items": "3", "clusters": "1", "unassigned": "1"}]
    assert "exists already" in shell("report", "db", "-o", "x.html").err
    assert "holds no tables" in shell("report", "nowhere", "-o", "y.html").err
    assert "takes one database" in shell("report", "-o", "y.html").err
    assert "must end in .html" in shell("report", "--db", "db", "-o", "x.png").err


def test_of_long_tables_only_a_part_is_read_and_the_page_says_so(demo_folder, here):
    for name in "reads", "kmers", "taxa":
        shutil.copytree(demo_folder / "study" / name, f"db/{name}")
    gfdb.report(gfdb.connect("db"), "x.html", max_rows=7)
    assert "It has no figures or pictures" in sections("x.html")["kmers"]
    gfdb.report("db", "x.html", max_rows=60_000, overwrite=True)
    found = sections("x.html")
    assert "the first 3,000 reads of each sample" in found["reads"]
    assert [(row["all_reads"], "bases" in row) for row in rows(found["reads"])] == [
        ("4,000", False)
    ] * 2
    assert "the first 1 of 2 samples" in found["kmers"]
    assert [row["sample"] for row in rows(found["kmers"])] == ["north"]


def test_hundreds_of_samples_are_compared_on_a_small_page(here):
    contigs = pl.DataFrame({"sample": [f"s{n}" for n in range(300)], "name": "1"})
    contigs = contigs.with_columns(sequence=pl.Series(["ACG" * n for n in range(1, 301)]))
    gfdb.connect("db")["contigs"] = contigs
    gfdb.report("db", "x.html")
    body = sections("x.html")["contigs"]
    assert [(row["sample"], row["n50"]) for row in rows(body)] == [
        (f"s{n}", f"{3 * n + 3}") for n in range(300)
    ]
    compared, lines = pictures(body)
    assert ">n50<" in compared
    assert ">300 samples<" in lines
    assert len(body) < 1_000_000


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_the_pictures_and_names_and_asks_for_nothing(here):
    db, short = gfdb.connect("db"), "<b>$a^$</b>"
    db["spectrum"] = pl.DataFrame(
        {"sample": [HOSTILE, short, "\0"], "k": 5, "count": 1, "kmers": 2}
    )
    pl.DataFrame({HOSTILE: [short]}).write_parquet(here / "db" / f"{HOSTILE}.parquet")
    gfdb.report("db", "x.html", title=f"</title>{HOSTILE}")
    # The page's policy would stop the probe, and hide what the escaping lets through.
    page, removed = re.subn('<meta http-equiv="Content-S.*', "", Path("x.html").read_text())
    assert removed == 1
    Path("probed.html").write_text(page.replace("</body>", f"{PROBE}</body>"))
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    command = [
        "chromium",
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={here}/profile",
        *offline,
    ]
    command += ["--disable-gpu", "--dump-dom", (here / "probed.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*})", dom, re.S)[1]))
    assert seen["title"] == f"</title>{HOSTILE}"
    assert (seen["texts"].count(HOSTILE), seen["texts"].count(short)) == (3, 2)
    assert "script" not in seen["tags"]
    assert [width > 300 for width in seen["widths"]] == [True, True]
    assert set(seen["addresses"]) == {"data:", "#tabl"}
    assert seen["requests"] == []
    assert seen["overflow"] <= 0


def test_the_page_names_no_folder_and_survives_foreign_kmers(shell, here):
    Path("patients").mkdir()
    Path("patients/x.csv").write_text("n\n4\n")
    query = f"CREATE TABLE t AS SELECT n / 2 AS half, '/1' AS mate FROM '{here}/patients/x.csv'"
    assert not shell("sql", "--db", "db", query).status
    pl.DataFrame({"kmer": [0, 1], "note": ["a", "b"]}).write_parquet("db/foreign.parquet")
    Path("db/cut.parquet").write_bytes(b"PAR1")
    assert not shell("report", "db", "-o", "x.html").status
    text = html.unescape(Path("x.html").read_text())
    assert "n / 2 AS half, '/1' AS mate FROM 'x.csv'" in text
    assert ("cut.parquet" in text, str(here) in text, "patients" in text) == (True, False, False)
    assert [row["kmer"] for row in rows(sections("x.html")["foreign"])] == ["0", "1"]


def test_fewer_long_reads_are_read(here):
    gfdb.simulate_reads(gfdb.simulate_genome(length=100_000), long=True, out="db/reads")
    gfdb.report("db", "x.html", max_rows=10_000)  # which would be 1,000 short ones
    assert re.search(r"the first [1-4]\d reads", sections("x.html")["reads"])
