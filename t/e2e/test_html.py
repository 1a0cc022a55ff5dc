"""Clicks through report.html in Chromium. No test may leave anything on the console."""

import random

import pytest
from browser import Page, chromium, history_of
from harness import BUILD
from jobs import ANALYZERS, MIB, answers, training
from recorded import CASES
from scripted import Script

ENTER, ESCAPE, RIGHT, DOWN, SHIFT = "\ue007", "\ue00c", "\ue014", "\ue015", "\ue008"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def show(browser):
    yield lambda run: Page(browser, run.file("report.html"))
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


@pytest.fixture
def job(memscope, tmp_path):
    return lambda script, analyzers=ANALYZERS: script.run(memscope, tmp_path, analyzers, ["html"])


def steps_in_view(page):
    return len(page.all("#chart .step"))


def test_the_page_shows_the_answers_of_the_summary(job, show):
    run = job(training(4, odd_rank=2))
    page = show(run)
    filled = {topic: entries for topic, entries in answers(run).items() if entries}
    assert [row.get_attribute("data-topic") for row in page.all(".answer")] == list(filled)
    for topic, entries in filled.items():
        (shown,) = page.texts(f".answer[data-topic={topic}]")
        assert all(entry["text"] in shown for entry in entries)
    page.press("[data-topic=growth] button", "stack")
    page.browser.implicitly_wait(10)
    assert page.one("details[open] .stack").text == "keep (train.py:8)\nmain (train.py:90)"
    page.browser.implicitly_wait(0)


def test_the_chart_marks_steps_and_the_peak_and_zooms(job, show):
    page = show(job(training()))
    assert page.texts("#chart .peak") == ["peak 142 MiB"]
    assert page.texts("#values .reserved") == ["reserved 200 MiB"] and steps_in_view(page) == 12
    page.one("#chart").send_keys("+")
    assert 0 < steps_in_view(page) < 12 and page.all("#chart .peak")
    page.keys(SHIFT + "\ue012")
    assert not page.all("#chart .peak")
    page.keys(SHIFT + RIGHT)
    assert page.all("#chart .peak")
    page.keys(ESCAPE)
    assert steps_in_view(page) == 12
    page.drag("#chart", -200, 0)
    assert 0 < steps_in_view(page) < 5
    page.press("button", "Zoom to the peak")
    assert page.all("#chart .peak")
    page.press("button", "Whole run")
    assert steps_in_view(page) == 12


def test_a_flame_graph_folds_libraries_and_zooms_by_keyboard(job, show):
    page = show(job(training()))
    assert page.texts("#leak-flame .flame button")[-1] == "keep (train.py:8) · 12 MiB"
    assert page.texts("#peak-flame .flame button")[1:] == [
        "main (train.py:90) · 142 MiB",
        "build (train.py:3) · 100 MiB",
        "forward (train.py:20) · 30 MiB",
        "keep (train.py:8) · 12 MiB",
    ]
    page.press("#peak-flame label", "libraries")
    page.one("#peak-flame .flame button").send_keys(DOWN)
    page.keys(DOWN, RIGHT, ENTER)
    assert page.focused == "forward (train.py:20) · 30 MiB"
    assert page.texts("#peak-flame .flame button")[2:] == [
        page.focused,
        "linear (nn.py:1) · 30 MiB",
    ]
    page.keys(ESCAPE)
    assert len(page.all("#peak-flame .flame button")) == 6


def test_owners_form_a_tree(job, show):
    page = show(job(training()))
    assert page.texts("#owners summary") == ["200 MiB100%PTA"]
    assert "58 MiB29%cached" in page.texts("#owners details div")


def test_amounts_and_flags_are_not_broken_across_lines(job, show):
    assert show(job(training())).texts("[data-topic=fixes] .amount") == ["11 MiB", "--events"]


def test_ranks_lie_side_by_side_and_can_be_chosen(job, show):
    page = show(job(training(4, odd_rank=2)))
    assert page.texts("#ranks tbody th") == ["rank 2", "rank 0", "rank 1", "rank 3"]
    assert page.texts("#ranks .differs") == ["+40 MiB", "40 MiB"]
    assert page.texts("#chart .peak") == ["peak 182 MiB"]
    page.press("#ranks button", "rank 1")
    assert page.texts("#chart .peak") == ["peak 142 MiB"]
    page.one("#picker select").send_keys(DOWN)
    assert "cache (data.py:5)" in page.texts("#sites")[0]


def test_a_failure_shows_the_segments_against_the_request(memscope, show):
    page = show(memscope("replay", CASES / "oom-fragmented.csv"))
    request, *segments = [segment.rect["width"] for segment in page.all("#charts-failure .segment")]
    assert segments == pytest.approx([request / 4] * 15, abs=1)
    assert page.one(".segment > span").rect["width"] == pytest.approx(request / 64, abs=1)
    assert page.texts(".tiles b")[:3] == ["256 MiB", "196 MiB", "60 MiB"]
    assert page.texts("#chart .oom") == ["out of memory: 256 MiB refused"]
    assert page.texts("#chart .held") == ["60 MiB allocated then"]
    page.press("#picker button", "HAL")
    assert "HAL on npu:0" in page.one("#moment-intro").text


def test_findings_sort_and_search_and_a_strangers_is_among_them(job, show):
    script = training()
    script.finding(text="The moon is full.", stack=["howl wolf.py:3", "prowl den.py:9"])
    page = show(job(script))
    assert page.texts("td.kind")[0] == "leak"
    page.press("#findings th button", "Kind")
    assert page.texts("td.kind") == sorted(page.texts("td.kind"))
    page.press("#findings th button", "Bytes")
    assert page.texts("#finding-rows td:nth-child(4)")[0] == "142 MiB"
    page.one("#search").send_keys("PROWL")
    assert page.texts("#finding-rows summary") == ["howl (wolf.py:3): The moon is full."]


def test_the_theme_can_be_switched(job, show):
    page = show(job(training()))
    before = page.one("body").value_of_css_property("background-color")
    page.one("#theme").send_keys(ENTER)
    assert page.one("body").value_of_css_property("background-color") != before


def test_the_programs_text_stays_text(job, show):
    nasty = "</script><!--<img src=x onerror=alert(1)>\u2028&amp;\"'\\"
    script = training(keep=f"{nasty} a.py:1")
    script.alloc(64, 64, pool=nasty)
    script.notice(name="untraced", text=nasty)
    script.events = [{**event, "command": nasty} for event in script.events]
    page = show(job(script))
    assert page.texts("h1") == [nasty] and not page.all("img")
    for place in ("[data-topic=growth]", "[data-topic=unseen]", "#sites", "#leaks", "#picker"):
        assert nasty in page.texts(place)[0]


def test_a_name_cannot_reverse_its_sentence(job, show):
    run = job(training(keep="a\u202eb\u2067c a.py:1"))
    assert "at a???b???c (a.py:1) leak" in run.stderr
    assert "at a?b?c (a.py:1) leak" in show(run).texts("[data-topic=growth]")[0]


@pytest.mark.unsanitized
def test_a_run_with_no_events_has_only_its_answers(memscope, show):
    page = show(memscope("--", "true"))
    assert "No memory was traced" in page.one("#answers").text
    assert page.texts("nav button") == ["Answers"]


def test_a_run_with_one_block_and_no_stacks_or_steps(job, show):
    script = Script()
    script.alloc(4096, 3 * MIB)
    page = show(job(script, []))
    assert page.texts("#chart .peak") == ["peak 3 MiB"]
    assert page.texts("#peak-flame .flame button")[1] == "blocks of size 3 MiB · 3 MiB"


def test_ten_million_events_make_a_small_page_with_the_true_peak(memscope, show, tmp_path):
    (tmp_path / "page.yaml").write_text("sources: [heap]\nsinks: [html]\n")
    load = [BUILD / "t/bench/load", "heap", "events=10000000", "depth=4"]
    run = memscope("-c", "page.yaml", "--", *load, timeout=600)
    assert run.summary["capture"]["events"] >= 10_000_000
    assert run.file("report.html").stat().st_size < 5 * MIB
    (track,) = [track for track in history_of(run)["tracks"] if track["pool"] == "HEAP"]
    assert max(max(point[1:]) for point in track["points"]) == run.pool("HEAP")["peak_bytes"]
    assert show(run).all("#chart .peak")


def test_thinning_keeps_every_extreme_and_the_final_level(job):
    rng, script, levels = random.Random(1), Script(), [MIB]
    script.alloc(1 << 40, MIB)
    for _ in range(12000):
        size = rng.randrange(1, MIB)
        script.alloc(4096, size, time=script.time + 3000)
        script.free(4096, time=script.time + 3000)
        levels += [MIB + size, MIB]
    (track,) = history_of(job(script, []))["tracks"]
    points = track["points"]
    assert 2000 < len(points) <= 8192
    firsts = [round((point[0] - points[0][0]) / 3000) for point in points]
    for point, first, after in zip(points, firsts, [*firsts[1:], None]):
        stretch = levels[first:after]
        assert (point[1:] * 3)[:3] == [min(stretch), max(stretch), stretch[-1]]


def test_thousands_of_processes_make_a_small_page(job, show):
    script = Script()
    for pid in range(1, 3001):
        stack = [f"function_{pid}_{depth}_{'x' * 60} tool.c:{depth}" for depth in range(12)]
        script.alloc(4096, pid * 1024, pid=pid, pool="HEAP", device="cpu", stack=stack)
        script.process_end(pid=pid, id=1)
    run = job(script)
    assert run.file("report.html").stat().st_size < 5 * MIB
    peaks = [track["points"][0][1] for track in history_of(run)["tracks"]]
    assert sorted(peaks) == [pid * 1024 for pid in range(2745, 3001)]
    page = show(run)
    assert page.texts("#chart .peak") == ["peak 2.9 MiB"]
    assert "only in summary.json" in page.one("#finding-count").text


def test_long_cxx_names_make_a_small_page(job):
    script = Script()
    for rank in range(20):
        for site in range(150):
            names = [f"at::f{site}_{depth}{'<c10::Tensor, ' * 100} a.cc:1" for depth in range(3)]
            script.alloc(site + 1 << 20, 4096, pid=rank + 1, rank=rank, stack=names)
    assert job(script).file("report.html").stat().st_size < 5 * MIB


def test_the_page_rounds_as_the_digest_does(job, show):
    script = Script()
    script.alloc(1 << 32, 125 * MIB // 4, stack=["large a.py:1"])
    script.alloc(2 << 32, 75 * MIB // 4, stack=["small a.py:2"])
    run = job(script, [])
    assert "31.2 MiB  62%" in run.stderr and "18.8 MiB  38%" in run.stderr
    assert show(run).texts("#sites .share") == [
        "31.2 MiB62%large (a.py:1)",
        "18.8 MiB38%small (a.py:2)",
    ]


def test_512_ranks_make_a_small_page(job, show):
    run = job(training(512, steps=6, odd_rank=300))
    assert run.file("report.html").stat().st_size < 5 * MIB
    page = show(run)
    assert page.texts("#picker option:checked") == ["rank 300, pid 400: app, 176 MiB in PTA"]
    assert page.texts("#chart .peak") == ["peak 176 MiB"]


def test_what_an_answer_leaves_out_is_a_link(job, show):
    script = Script()
    for pid in range(1, 8):
        script.alloc(4096, MIB, pid=pid)
        script.oom(size=pid * MIB, pid=pid, stack=[f"ask_{pid} a.py:{pid}"])
    page = show(job(script))
    assert page.texts("#charts-failure > details > summary") == ["2 more"]
    page.press("[data-topic=failure] button", "and 2 more")
    assert page.texts("td.kind") == ["oom"] * 7


def test_a_peak_after_the_last_step_is_in_no_step(job, show):
    script = training(steps=3)
    script.step_begin(id=4, flags=["implied"])
    script.alloc(9 << 32, 90 * MIB, pool="PTA")
    script.process_end(id=1)
    page = show(job(script))
    assert "193 MiB after step 3" in page.texts("[data-topic=peak]")[0]
    assert "193 MiB after step 3" in page.texts("#moment-intro")[0]
