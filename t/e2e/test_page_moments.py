"""Moments, ranges, the search and the address of report.html, in Chromium and in Firefox."""

import random

import browser as browsers
import pytest
from browser import Page, history_of
from jobs import ANALYZERS, MIB, training
from scripted import Script

LEFT = "\ue012"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    with getattr(browsers, request.param)(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def show(browser, memscope, tmp_path):
    def run_and_open(script, view=""):
        run = script.run(memscope, tmp_path, ANALYZERS, ["html"])
        return Page(browser, run.file("report.html"), view)

    return run_and_open


def lines(page):
    return page.texts("#sites .share")


def test_a_leak_is_a_wedge_to_click_and_a_range_shows_what_outlived_it(show):
    page = show(training())
    area = page.one("#chart .u-over").rect
    # The wedge lies on 100 MiB of weights, and the top is 8% above the reserve of 200 MiB.
    across, down = int(area["width"] * 0.4), int(area["height"] * (0.5 - 105 / 216))
    page.drag("#chart .u-over", across, across, down)
    assert lines(page) == ["11 MiB100%keep (train.py:8)"]
    assert "leak 1" in page.texts("#moment-intro p")[0]
    assert "memscope replay --at 0.0000" in page.texts("#at-command code")[0]
    page.press("#time button", "Whole run")
    page.drag("#chart .u-over", -across // 2, across // 2)
    assert "outlived" in page.texts("#moment-title")[0]
    assert "build" not in "".join(lines(page))
    assert any(line.startswith("5 MiB") and "keep" in line for line in lines(page))
    page.press("#blocks summary", "forward")
    page.settle()
    assert "after 2 µs" in page.texts("#blocks dl")[0]
    assert page.texts("#blocks .stack li")[0] == "linear (nn.py:1)"


def test_the_view_survives_another_rank_a_reload_and_back(show):
    page = show(training(4, odd_rank=2))
    assert "The chosen rank 2 has all" in page.texts("#leak-scope")[0]
    page.press("#time button", "Zoom to the peak")
    page.keys(LEFT)  # the focus is on the button
    assert page.texts("#values .allocated") == ["allocated 181 MiB"]
    zoom = page.browser.current_url.split("zoom=")[1].split("&")[0]
    page.press("#ranks button", "rank 0")
    assert f"zoom={zoom}" in page.browser.current_url
    page.browser.get("about:blank")
    for go, rank in ((page.browser.back, 0), (page.browser.refresh, 0), (page.browser.back, 2)):
        go()
        page.settle()
        assert page.texts("#picker option:checked")[0].startswith(f"rank {rank}, ")
        assert f"rank {rank}, " in page.texts("#moment-intro")[0]
    assert page.texts("#values .allocated") == ["allocated 181 MiB"]


def test_the_layers_of_a_model_are_stacked_and_found_as_one(show):
    script = Script()
    for layer in range(12):
        labels = {"nn_module": f"Net.h.{layer}.mlp", **({} if layer else {"holder": "history"})}
        script.alloc((layer + 1) << 32, MIB, pool="PTA", labels=labels)
    page = show(script, "by=nn_module&search=h.*.mlp")
    assert page.texts("#search-names .share") == ["12 MiB100%nn_module: h.*.mlp"]
    assert [text.replace(" ", "") for text in page.texts("#legend > *")] == ["h.*.mlp12MiB"]
    assert {"nn_module", "holder"} & set(page.texts("#time button")) == {"nn_module"}


def test_the_reserve_falls_with_a_released_segment(memscope, tmp_path):
    script = Script()
    for segment in (1 << 32, 2 << 32):
        script.alloc(segment, 20 * MIB, pool="HAL")
        script.alloc(segment, MIB, pool="PTA")
    script.pool_size(size=40 * MIB, pool="PTA")
    script.free(2 << 32, pool="PTA")
    script.free(2 << 32, pool="HAL")
    run = script.run(memscope, tmp_path, ANALYZERS, ["html"])
    assert run.pool("PTA")["reserved_bytes"] == 20 * MIB
    (track,) = [track for track in history_of(run)["tracks"] if track["pool"] == "PTA"]
    assert track["reserved"][-1][-1] == 20 * MIB


def test_the_search_gives_bytes_and_whole_ranks(show):
    script = training(4, odd_rank=2)
    script.finding(text="The moon is full at 0 h.", stack=["howl wolf.py:3"])
    page = show(script, "search=nn.py")
    assert page.texts("#search-names .share") == ["30 MiB16%site-packages/nn.py"]
    assert page.texts("#search-pools p")[0].startswith("30 MiB in PTA")
    page.one("#search").clear()
    page.one("#search").send_keys("rank 0")
    found = page.texts("#finding-rows summary")
    assert found and "moon" not in "".join(found)
    assert page.texts("#finding-count")[0].startswith(f"{len(found)} of ")


def test_segments_native_frames_and_a_step_seen_from_inside(show):
    script = Script()
    script.alloc(1 << 32, 64 * MIB)
    script.step_begin(id=7)
    long = f"at::make{'<c10::Tensor, ' * 30}{'>' * 30} a.cc:12"
    script.alloc((1 << 32) + 16 * MIB, 32 * MIB, pool="PTA", stack=[long, "step train.py:2"])
    script.free((1 << 32) + 16 * MIB, pool="PTA", time=10**9)
    page = show(script, "pool=PTA&zoom=0.4-0.5")
    assert page.texts("#chart .step") == ["7"]
    assert page.texts("#peak-flame .flame button")[-1] == "at::make<…> (a.cc:12) · 32 MiB"
    assert page.one("#segments .segment > span").get_attribute("style") == "left: 25%; width: 50%;"


def test_a_narrow_page_does_not_scroll_sideways(browser, show):
    size = browser.get_window_size()
    browser.set_window_size(400, 900)
    page = show(training(4, odd_rank=2), "finding=0")
    overflow = "const root = document.documentElement; return root.scrollWidth - root.clientWidth"
    measured = browser.execute_script(overflow), page.one("#findings dd").rect["width"]
    browser.set_window_size(size["width"], size["height"])
    assert measured[0] == 0 and measured[1] > 250


def test_thinned_moments_and_ranges_stay_exact(memscope, tmp_path):
    rng, script, live, blocks = random.Random(2), Script(), [], []
    for number in range(1, 20001):
        time = script.time + rng.choice([300, 2000, 2000, 50000])
        if live and rng.random() < 0.49:
            block = live.pop(int(len(live) * rng.random() ** 0.2))
            script.free(block["address"], time=time)
            block["end"] = time
        else:
            size, line = rng.randrange(1, MIB), f"f{rng.randrange(6)}"
            block = {"address": number * MIB, "size": size, "line": line, "begin": time}
            script.alloc(block["address"], size, stack=[f"{line} a.py:1"], time=time)
            live.append(block)
            blocks.append(block)
    run = script.run(memscope, tmp_path, [], ["html"])
    history = history_of(run)
    (track,) = history["tracks"]
    offset = blocks[0]["begin"] - track["points"][0][0]
    times = [moment[0] + offset for moment in track["moments"]]
    assert 200 < len(times) <= 2048
    assert max(moment[2] for moment in track["moments"]) == run.pool("HAL")["peak_bytes"]
    for _ in range(60):
        first, last = sorted(rng.sample(range(len(times)), 2))
        since = rng.choice([-1, first])
        start, end, sums = times[since] if since >= 0 else 0, times[last], {}
        for block in blocks:
            if start < block["begin"] <= end < block.get("end", end + 1):
                sums[block["line"]] = sums.get(block["line"], 0) + block["size"]
        for origin, begin, until, size in track["cohorts"]:
            if since < begin <= last < until:
                sums[history["lines"][history["origins"][origin - 1][0] - 1][:2]] -= size
        assert not any(sums.values())
