"""Runs the manual: each page's ```sh blocks, in order, in one fresh folder, with no GPU in sight.

A block with a title, such as ```yaml title="a.yaml", is written to that file first. ```bash blocks are not run.
"""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r'^( *)```(?P<language>\w*)(?: title="(?P<title>[^"]+)")?\n(?P<body>.*?)^\1```$', re.M | re.S)


def blocks(page):
    return list(FENCE.finditer(page.read_text(encoding="utf-8")))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text(encoding="utf-8")), re.M)
    titles = (re.sub(r"\]\(.*?\)", "", heading) for heading in headings)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(block["language"] == "sh" for block in blocks(page))],
    ids=lambda page: page.name,
)
def test_the_commands_on_a_page_work(page, tmp_path):
    for folder in ("kernels", "conf", "benchmarks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": search_path, "CUDA_VISIBLE_DEVICES": ""}
    for block in blocks(page):
        body = textwrap.dedent(block["body"])
        if block["title"]:
            (tmp_path / block["title"]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / block["title"]).write_text(body, encoding="utf-8")
        elif block["language"] == "sh":
            done = subprocess.run(["bash", "-ec", body], cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{body}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    prose = re.sub(r"`.*?`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
