"""The page in a real Chromium, driven over its DevTools pipe."""

import json
import os
import re
import select
import shlex
import shutil
import subprocess

import numpy as np
import pytest

from pipeline.results.columns import Column, baseline_columns, by_name
from pipeline.results.record import Verification
from pipeline.results.writer import Recorder

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--window-size=1400,1000"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
NAMES = ["<script>", "</script><img src=x onerror=alert(1)>", "<b>x</b>", "=1+1", "[red]", "a/b", "&lt;", "$data"]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


class Browser:
    def __init__(self, profile):
        # Chromium reads commands from descriptor 3 and answers on 4.
        words = [
            "sh",
            "-c",
            'exec "$@" 3<&0 4>&1 >/dev/null 2>&1',
            "sh",
            CHROMIUM,
            *FLAGS,
            f"--user-data-dir={profile}",
        ]
        self.process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.received, self.events, self.session = b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Runtime", "Log", "Page", "Network"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.received:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium is silent"
            more = self.process.stdout.read(1 << 20)
            assert more, "Chromium ended"
            self.received += more
        message, _, self.received = self.received.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode() + b"\0"
        )
        while "id" not in (message := self.receive()):
            pass
        return message["result"]

    def open(self, page):
        self.events.clear()
        self.address = page.as_uri()
        self.call("Page.navigate", url=self.address)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def __call__(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self(f"[...document.querySelectorAll('{selector}')].map(node => node.textContent)")

    def traces(self, section):
        return self(f"document.querySelector('#{section} .plot').data")

    def filtered(self, text):
        """The ids in the table, and what the page says of them."""
        self(f"""{{ const input = document.querySelector('#cases input');
                    input.value = {json.dumps(text)}; input.dispatchEvent(new Event('input')); }}""")
        return self.texts("td button"), self.texts("output")[0]

    def choose(self, section, menu, title):
        self(f"""{{ const select = document.querySelectorAll('#{section} select')[{menu}];
                    select.value = {json.dumps(title)}; select.dispatchEvent(new Event('change')); }}""")

    def complaints(self):
        self("new Promise(requestAnimationFrame)")
        addresses = [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]
        console = self.seen("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return console + [
            each for each in addresses if each != self.address and not each.startswith(("data:", "blob:"))
        ]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    with browser.process:
        yield browser
        browser.process.terminate()


@pytest.fixture
def page(browser, command):
    def open_report(results):
        assert command("report", results)[0] == 0
        browser.open(results.with_suffix(".html"))
        return browser

    yield open_report
    assert browser.complaints() == []


@pytest.fixture
def timed(case):
    def make(m, block, stages, ms, status="passed", kernel="gemm", **outcome):
        flops = m * 1e9
        metrics = {"flops": flops, "tflops": m / ms, "gbps": 100 / ms, "peak_tflops": 900.0, "peak_gbps": 3000.0}
        metrics |= {"cublas_time_ms": 4.0, "cublas_ratio": 4 / ms}
        samples = {"samples_ms": [ms, ms * 1.5], "cublas_samples_ms": [4.0]}
        settings = {"kernel.params.STAGES": stages, "kernel": kernel}
        return case(m, block, ms, status, settings=settings, metrics=metrics, samples=samples, **outcome)

    return make


def test_the_plots_and_the_table_show_the_files_numbers(page, written, timed):
    errors = {"D": Verification(False, 7, attrs={"shape": "10 x 2 x 3"}, error_map=[[0, 0, 0], [0, 2, 5]])}
    path = written(
        timed(100, 16, 2, 2.0),
        timed(100, 128, 2, 1.0),
        timed(800, 16, 2, 8.0),
        timed(800, 128, 2, 5.0),
        timed(800, 16, 3, 10.0),
        timed(800, 128, 3, 0.5, "incorrect", message="7 differ", verification=errors),
    )
    browser = page(path)
    assert browser("document.querySelectorAll('.js-plotly-plot').length") == 7
    cublas, ours = browser.traces("throughput")
    assert (ours["x"], ours["y"], cublas["y"]) == ([100, 800], [100, 160], [25, 200])
    browser.choose("throughput", 1, "time (ms)")
    assert [trace["y"] for trace in browser.traces("throughput")] == [[4, 4], [1, 5]]

    assert browser.traces("heatmap")[0]["z"] == [[100, 160], [80, None]]
    assert browser.texts("#heatmap .annotation-text") == ["incorrect"]
    browser.choose("heatmap", 3, "m=100")
    assert browser.traces("heatmap")[0]["z"] == [[50, 100]]
    browser.choose("heatmap", 1, "m")
    assert browser.traces("heatmap")[0]["z"] == [[50, 100], [100, 160]]

    roof, dots = browser.traces("roofline")
    assert (roof["x"][1], roof["y"][1:]) == (300, [900, 900])
    assert sorted(set(dots["x"])) == [1000, 8000]
    assert [trace["x"] for trace in browser.traces("samples")] == [[5, 7.5, 8, 12, 10, 15], [4, 4, 4]]
    assert browser.traces("failures")[0]["z"] == [[0, 0, 0], [0, 0.2, 0.5]]
    assert browser.texts("#failures pre") == ["7 differ"]

    column = browser.texts("th").index("time")
    times = ["500.0 us", "1.000 ms", "2.000 ms", "5.000 ms", "8.000 ms", "10.00 ms"]
    for expected in (times, times[::-1]):
        browser(f"document.querySelectorAll('th button')[{column}].click()")
        assert browser.texts(f"td:nth-child({column + 1})") == expected
    assert browser.texts(f".best td:nth-child({column + 1})") == ["5.000 ms", "1.000 ms"]


def test_a_new_column_and_any_baseline_are_plotted(page, written, case):
    columns = baseline_columns("eager", "PyTorch") | by_name(Column("energy_j", "joules", "", better="lower"))

    def raced(m):
        metrics = {"energy_j": m / 2, "baselines.eager.time_ms": 3.0 * m, "baselines.eager.ratio": 3.0 * m}
        samples = {"samples_ms": [1.0], "baselines.eager.samples_ms": [3.0 * m]}
        return case(m, metrics=metrics, samples=samples, columns=columns)

    browser = page(written(raced(1), raced(2)))
    assert [(trace["name"], trace["y"]) for trace in browser.traces("throughput")] == [
        ("PyTorch", [3, 6]),
        ("gemm", [1, 1]),
    ]
    assert [(trace["name"], trace["x"]) for trace in browser.traces("samples")] == [("gemm", [1]), ("PyTorch", [6])]
    browser.choose("throughput", 1, "joules")
    assert [trace["y"] for trace in browser.traces("throughput")] == [[0.5, 1]]
    assert "vs PyTorch" in browser.texts("th")


def test_a_name_stays_text_in_the_page_and_its_plots(page, written, timed):
    errors = {name: Verification(False, 1, error_map=[[1]]) for name in NAMES[:3]}
    failed = timed(100, 1, 2, 1.0, "incorrect", NAMES[1], message=NAMES[1], verification=errors)
    records = (timed(100, block, 2, 1.0, kernel=name) for name in NAMES for block in (2, "<i>"))
    browser = page(written(failed, *records, name="<i>&amp;.h5"))
    for selector in ("td", "#throughput .legendtext", "#roofline .legendtext", "#heatmap .xtick"):
        assert set(NAMES) <= set(browser.texts(selector)), selector
    assert "element of <b>x</b> (%)" in browser.texts("#failures .xtitle")
    assert browser.texts("#failures pre") == [NAMES[1]]
    assert browser("document.title") == "<i>&amp;.h5 - kernelbed"
    assert browser("document.querySelectorAll('img, b, i').length") == 0
    assert browser("document.scripts.length") == 3


def test_host_times_and_unverified_cases_are_said_to_be_so(page, written, case):
    browser = page(written(*(case(m, status="not_verified", settings={"device": "host"}) for m in (1, 2))))
    assert browser.texts("#cautions") == ["Host times say nothing of a GPU. The plotted cases were not verified."]
    assert browser.texts("#throughput .ytitle") == ["host time (ms)"]
    assert browser.texts(".best") == []


def test_a_file_with_nothing_to_plot_still_explains_its_failure(page, written, case):
    browser = page(written(case(ms=None, status="compile_error", message="gemm.cu:3: no such name")))
    assert browser.texts("#failures pre") == ["gemm.cu:3: no such name"]
    assert browser.texts(".js-plotly-plot") == []


def counts_of(wrong):
    """The map of a mask, as the comparing kernel counts it."""
    wrong = wrong.reshape(-1, *(1, *wrong.shape)[-2:])
    counts = np.zeros([min(32, size) for size in wrong.shape[1:]], int)
    _, *positions = np.nonzero(wrong)
    np.add.at(
        counts,
        tuple(at * cells // size for at, cells, size in zip(positions, counts.shape, wrong.shape[1:], strict=True)),
        1,
    )
    return counts.tolist()


@pytest.mark.parametrize("shape", [(33, 47), (1000,), (3, 5, 70)])
def test_a_tensor_that_is_wrong_everywhere_is_drawn_so(page, case, blob, tmp_path, shape):
    with Recorder(tmp_path / "results.h5") as recorder:
        check = Verification(False, error_map=counts_of(np.ones(shape, bool)))
        recorder.add(case(status="incorrect", tensors={"y": blob(recorder, np.ones(shape))}, verification={"y": check}))
    (trace,) = page(tmp_path / "results.h5").traces("failures")
    assert (np.unique(trace["z"]).tolist(), trace["zmin"], trace["zmax"]) == ([1], 0, 1)


def test_a_real_failure_is_drawn_to_scale_with_no_tensor_stored(page, command, tmp_path):
    words = ["experiment=saxpy", "problem.n=1001", "verify.expect.y=x+1e6", "output.tensors=none", "device=host"]
    assert command(*words, f"output.path={tmp_path}/results.h5")[0] == 1
    (trace,) = page(tmp_path / "results.h5").traces("failures")
    assert (trace["z"], trace["x"][-1]) == ([[1] * 32], 1001)


def test_the_map_is_of_the_tensor_that_the_text_names(page, written, case):
    checks = {"a": Verification(False, 9, error_map=[[9, 0]]), "z": Verification(False, 1, error_map=[[0, 1]])}
    browser = page(written(case(status="incorrect", message="z: 1 of 20 elements are wrong", verification=checks)))
    assert browser.texts("#failures .xtitle") == ["element of z (%)"]
    assert browser.traces("failures")[0]["z"] == [[0, 0.1]]
    assert browser.texts("#failures .note") == ["Also wrong: a"]


def test_warnings_are_listed_and_a_row_opens_to_its_settings_and_command(page, written, case):
    settings = {f"kernel.params.same{index}": index for index in range(9)}
    records = [case(block=block, settings=settings, warnings=["throttled", "<b>"][:block]) for block in range(3)]
    browser = page(path := written(*records, name="it's mine.h5"))
    first, second = (record.case[:8] for record in records[1:])
    assert browser.texts("#warnings li") == [f"{first} and 1 more: throttled", f"{second}: <b>"]
    assert len(browser.texts(".warned")) == 2
    click = "document.querySelectorAll('td button')[2].click()"
    browser(click)
    assert "gemm BLOCK=2 " + " ".join(f"same{index}={index}" for index in range(9)) in browser.texts(".details dd")
    assert browser.texts(".details .caution") == ["throttled\n<b>"]
    assert shlex.split(*browser.texts(".details code")) == ["kernelbed", "replay", str(path), "--case", records[2].case]
    browser(click)
    assert browser.texts(".details") == []


def test_a_list_of_shapes_shows_where_we_lose(page, written, case):
    def shape(name, m, k, ratio):
        metrics = {"cublas_ratio": ratio, "cublas_time_ms": ratio}
        return case(m, settings={"name": name, "problem.k": k}, metrics=metrics)

    browser = page(written(shape("qkv", 1, 8, 1.25), shape("<b>down", 2, 4, 0.5), shape("up", 3, 4, 1.0)))
    (bars,) = browser.traces("ratios")
    assert [bars["base"] + length for length in bars["x"]] == [0.5, 1, 1.25]
    assert browser.texts("#ratios .ytick") == ["<b>down", "up", "qkv"]
    assert sum(browser("document.querySelector('#ratios .plot').layout.xaxis.range")) == 0
    assert {"m", "k", "name"} <= set(browser.texts("#throughput option")) & set(browser.texts("#heatmap option"))
    assert "qkv: m=1 k=8" in browser.texts("#samples option")
    assert browser.texts(".best") == []
    browser.choose("throughput", 0, "name")
    assert browser.texts("#throughput .xtick") == ["qkv", "<b>down", "up"]
    browser.choose("heatmap", 1, "name")
    assert browser.texts("#heatmap .ytick text") == ["<b>down", "qkv", "up"]


def test_no_roof_is_drawn_above_a_kernel_whose_arithmetic_peak_is_not_known(page, written, case):
    browser = page(written(case(metrics={"tflops": 120.0, "gbps": 120.0, "peak_gbps": 1000.0})))
    slope, dots = browser.traces("roofline")
    assert "arithmetic not known" in slope["name"]
    assert max(slope["x"]) < dots["x"][0] == 1000
    assert slope["y"] == slope["x"]


CONDITIONS = [
    *("BLOCK=64", "BLOCK = 64, 128", "kernel.params.BLOCK!=64", "m>=1024", "m<1e3", "time_ms<=2", "time_ms==2.0"),
    *("status=PASSED", "status=*_*", "kernel!=gemm_*", "kernel=a.b", "kernel=[x]*", "kernel=g?mm*", "time_ms=", "m>1"),
    *("superseded=false", "superseded=1", "A.dtype=f16", "max_abs_error>1", "max_abs_error=inf", "device=Test GPU"),
]


def test_the_filter_keeps_what_where_keeps_and_counts_it(page, written, case, command):
    records = [
        case(64, 64, 1.0, source="superseded"),
        case(64, 64, 2.0),
        case(1024, 128, 3.0, settings={"kernel": "gemm_simt"}, metrics={"max_abs_error": np.inf}),
        case(2048, 640, None, "compile_error", settings={"kernel": "aab"}),
        case(2048, 6, settings={"kernel": "[x]1", "device": "host"}),
    ]
    browser = page(path := written(*records))
    for condition in CONDITIONS:
        kept = re.findall(r"^[0-9a-f]{8}(?=  )", command("show", path, "--where", condition)[1], re.MULTILINE)
        assert browser.filtered(f"'{condition}'") == (kept, f"{len(kept)} of 5 cases"), condition
    for text in (records[2].case, "m >= 1000 BLOCK=64, 128", "--where 'm>100' --where status=passed simt"):
        assert browser.filtered(text)[0] == [records[2].case[:8]], text
    assert browser.filtered("BN=64") == ([], "These results have no column BN.")
