"""The pages in a real browser, used as a reader would use them."""

import csv
import os
import re
import shutil
import threading
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import appbench
from appbench.results.board import Entry
from appbench.results.run import Costs
from appbench.testing import planted_log

FLAGS = ["--disable-gpu", "--disable-quic"]
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}
HOSTILE = "=</script><img src=x><b>&"
CARD = 'A `wide` net.\n\nLi et al., "Wide" (arXiv 2502.16957), at the sizes of its code.'
REAL = {"dataset": "phones", "title": "phones", "simulated": False}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or playwright.chromium.executable_path
        if not Path(path).exists():
            stop = pytest.fail if os.environ.get("APPBENCH_REQUIRE_BROWSER") else pytest.skip
            stop("needs Chromium: run .ci/install-chromium, or `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@contextmanager
def tab(browser, home):
    """It fails on any error in a page, and on any request outside `home`."""
    context, faults = browser.new_context(viewport=DESKTOP, permissions=["clipboard-read", "clipboard-write"]), []
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(f"{os.environ['PYTEST_CURRENT_TEST']}: {error.stack}"))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith((home, "blob:")) or faults.append(request.url))
    yield page
    context.close()
    assert faults == []


@pytest.fixture(scope="module")
def folder(tmp_path_factory, maker_in):
    """A crowded board in `main`, and in `site` that one with a board in each unusual state."""
    folder = tmp_path_factory.mktemp("pages")
    main = maker_in(folder / "main", sizes=(60,) * 14, **REAL)
    main.facts["history"][:] = [1] * 28 + [500] * (len(main.user) - 28)
    main.facts["app_uses"][:120] = 0
    main.crowd(["mfu", "mru", "switchback", "markov", HOSTILE, *(f"transformer-{n}" for n in "abcdefghijklmno")], 2)
    tuned = [{"config": {"lr": 0.001 * 1.7**n, "dim": 64 + n}, "validation": {"mrr@5": 50 + n}} for n in range(8)]
    curve = [{"loss": 1.0, "mrr@5": 50.0 + epoch} for epoch in range(4)]
    changes = {"trials": tuned, "config": tuned[-1]["config"], "curve": curve, "best_epoch": 4, "params": 4321}
    costs = Costs("CPU, 1 thread", 40.0, 50.0, 1, 2, 900.0, prediction_memory_mb=90.0)
    main.add("wide", main.ranks(0.9), card=CARD, costs=costs, **changes)
    traits = main.board().runs(main.entries["wide"])[0][0].record.traits | {"track": "history"}
    main.add("unprofiled", main.ranks(0.7), costs=None, traits=traits)
    main.entries |= {"broken": Entry("failed", "It gave NaN."), "maple": Entry("skipped", "Run `pip install x`.")}

    tied = maker_in(folder / "tied", dataset="lsapp", title="lsapp", simulated=False, split="cold")
    few = maker_in(folder / "few", sizes=(7,) * 4)
    moved = maker_in(folder / "moved", **REAL)
    for made, changes in [(tied, {}), (few, {}), (moved, {"dataset": "tablets", "n_val": 77})]:
        made.add("wide", made.ranks(0.5, 1), **changes)
        made.add("misapp", made.ranks(0.5, 2), **changes)
        made.add("mfu", made.ranks(0.1), **changes)
    empty = maker_in(folder / "empty", title="nothing")
    empty.entries["wide"] = Entry("failed", "It ran out of memory.")
    main.entries = {label: replace(entry, metrics={"ndcg@10": 12.345}) for label, entry in main.entries.items()}
    boards = [made.board() for made in (main, tied, few, moved, empty)]
    boards[0].record.metrics.append("ndcg@10")
    boards[0].save()
    appbench.site([board.folder for board in boards], folder / "site")
    return folder


@pytest.fixture(scope="module")
def table(folder):
    return appbench.report(folder / "main").filter(state="done")


@pytest.fixture(scope="module")
def loaded(browser, folder, table):
    """The crowded board's own file, alone in a folder. Loading Plotly takes a second, so the tests share a tab."""
    (folder / "mail").mkdir()
    address = Path(shutil.copy(folder / "main/leaderboard.html", folder / "mail")).as_uri()
    with tab(browser, address) as page:
        page.goto(address)
        yield page


@pytest.fixture
def page(loaded):
    yield loaded
    loaded.set_viewport_size(DESKTOP)
    loaded.emulate_media(media="screen")
    loaded.select_option("[name=track]", "")
    for limit in loaded.locator("#limits input").all():
        limit.fill("")
    loaded.evaluate("setView('sort-accuracy', '')")


@pytest.fixture(scope="module")
def site(browser, folder):
    """Opens a page of the site from a static host, which serves it below its root."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with tab(browser, home := f"http://127.0.0.1:{server.server_port}/site/") as page:
            yield lambda path: page.goto(home + path) and page
        server.shutdown()


def names(page, table):
    return page.locator(f"#{table} tbody tr:visible").evaluate_all("rows => rows.map(row => row.dataset.key)")


def drawn(page, within):
    chart = page.locator(f"{within} .chart:visible").first
    chart.scroll_into_view_if_needed()
    chart.locator(".xtick").first.wait_for()
    return chart


def saved(block, button):
    with block.page.expect_download() as download:
        block.get_by_role("button", name=button, exact=True).click()
    return download.value.path().read_bytes()


def test_the_headline_gives_the_gap_to_the_runner_up(page, folder, table):
    p = table["p_vs_best"][1]
    pair = appbench.compare(folder / "main", "wide", "unprofiled")
    expect(page.locator("#verdict .lead")).to_have_text("wide wins.")
    gap = f"{pair.gap:.2f} points above unprofiled (95% interval {pair.low:.2f} to {pair.high:.2f}; p = {p:.3f}"
    expect(page.locator("#verdict")).to_contain_text(gap)
    expect(page.locator("#verdict")).to_contain_text("With one seed")


def test_any_two_models_can_be_compared(page, folder):
    pair = appbench.compare(folder / "main", "mfu", HOSTILE)
    page.select_option("[name=a]", "mfu")
    page.select_option("[name=b]", HOSTILE)
    expect(page.locator("#gap")).to_contain_text(f"{HOSTILE} is {-pair.gap:.2f} MRR@5 points ahead of mfu")
    expect(page.locator("#gap")).to_contain_text(f"{-pair.high:.2f} to {-pair.low:.2f}")
    expect(page.locator("#pair tr", has_text="New app")).to_contain_text(f"{pair.breakdowns['new_app']:+.2f}")
    expect(page.locator("#pair tr", has_text="New app").locator(".ahead")).to_have_text(HOSTILE)
    expect(page.locator("#pair tr", has_text="History <100")).to_contain_text("too few targets")
    page.select_option("[name=b]", "mfu")
    expect(page.locator("#gap")).to_have_text("Choose two different models.")


def test_the_best_model_within_limits(page, table):
    page.fill("[name=latency_p50_ms]", "0.6")
    page.fill("[name=prediction_memory_mb]", "12")
    within = table.filter(pl.col("latency_p50_ms") <= 0.6, pl.col("prediction_memory_mb") <= 12)["model"].to_list()
    assert 1 < len(within) < 15 and names(page, "accuracy") == within
    expect(page.locator("#within .lead")).to_have_text(f"{within[0]} scores highest within these limits.")
    expect(page.locator("#within")).to_contain_text("Not measured: unprofiled.")
    page.fill("[name=size_mb]", "0")
    expect(page.locator("#within .lead")).to_have_text("No model is within these limits.")


def test_the_best_model_within_a_track(page):
    page.select_option("[name=track]", "history")
    assert names(page, "accuracy") == ["unprofiled"]
    expect(page.locator("#within")).to_contain_text("Beyond them, wide is")


def test_sorting_by_a_cost_puts_the_cheapest_first_and_keeps_the_accuracy(page, table):
    for descending in (False, True):
        page.locator("#costs").get_by_role("button", name=re.compile("^p50 ms")).click()
        expected = table.sort("latency_p50_ms", descending=descending, nulls_last=True)
        assert names(page, "costs") == expected["model"].to_list()
    expect(page.locator("#costs tbody td").first).to_have_text(f"{expected['mrr@5'][0]:.2f}")


def test_the_cost_chart_names_every_model_legibly_and_draws_the_front(page, table):
    chart = drawn(page, "#cost")
    labels = chart.locator(".textpoint text")
    assert sorted(labels.all_text_contents()) == sorted(table.drop_nulls("latency_p50_ms")["model"])
    boxes = labels.evaluate_all("labels => labels.map(label => label.getBoundingClientRect().toJSON())")
    for n, a in enumerate(boxes):
        for b in boxes[:n]:
            width = min(a["right"], b["right"]) - max(a["left"], b["left"])
            assert width < 3 or min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) < 4
    front = table.filter(pl.col("latency_p50_ms") == pl.col("latency_p50_ms").cum_min())
    assert chart.evaluate("chart => chart.data[0].y") == front["mrr@5"].reverse().to_list()


def test_a_row_leads_to_its_card_paper_curve_and_settings(page):
    page.locator("#accuracy").get_by_role("link", name="wide").click()
    card = page.locator("#model-wide")
    expect(card.locator(".variant")).to_contain_text("tuned to lr=0.041, dim=71 and has 4,321 parameters")
    expect(card.get_by_role("link", name="arXiv 2502.16957")).to_have_attribute(
        "href", "https://arxiv.org/abs/2502.16957"
    )
    expect(card.locator(".settings")).to_contain_text("dim71 was 64")
    assert drawn(page, "#model-wide").evaluate("chart => chart.data[0].y") == [50, 51, 52, 53]


def test_tuning_gains_share_one_scale(page):
    first = page.locator("#tuned tbody tr").first
    expect(first).to_contain_text("wide+7.0050.0057.008lr 0.001 → 0.041; dim 64 → 71higher lr; higher dim")
    chart = drawn(page, "#tuning")
    gains = chart.evaluate("chart => chart.data[0].x")
    widths = chart.locator(".bars path").evaluate_all("bars => bars.map(bar => bar.getBBox().width)")
    assert [7 * width / widths[0] for width in widths] == pytest.approx(gains, abs=0.05)


def test_absent_models_have_a_reason_and_further_metrics_a_table(page):
    notes = page.locator("#leaderboard .notes")
    expect(notes).to_contain_text("broken Failed. It gave NaN.")
    expect(notes).to_contain_text("maple Skipped. Run pip install x.")
    absent = page.locator("#not-run").inner_text()
    assert "sasrec" in absent and "maple" not in absent and "markov" not in absent
    expect(page.locator("#further-metrics")).to_contain_text("12.345")


def test_no_winner_is_bold_among_28_targets(page):
    headings = page.locator('[id="breakdowns-mrr@5"] thead th').all_text_contents()
    bold = page.locator('[id="breakdowns-mrr@5"] .best').evaluate_all("cells => cells.map(cell => cell.cellIndex)")
    assert set(headings[1:]) - {headings[index] for index in bold} == {"History <100"}


def test_tables_are_copied_and_saved_as_they_are_shown(page):
    page.fill("[name=latency_p50_ms]", "20")
    block = page.locator("[data-name=accuracy]")
    block.get_by_role("button", name="Copy").click()
    block.get_by_role("button", name="Copied").wait_for()
    copied = list(csv.reader(page.evaluate("navigator.clipboard.readText()").splitlines(), delimiter="\t"))
    assert copied == list(csv.reader(saved(block, "CSV").decode().splitlines()))
    assert [row[0] for row in copied] == ["Model", *(re.sub("^=", "'=", name) for name in names(page, "accuracy"))]


def test_charts_are_copied_and_saved_with_the_name_of_their_data(page):
    block = page.locator("#intervals figure:visible")
    assert saved(block, "PNG").startswith(b"\x89PNG")
    assert all(words in saved(block, "SVG").decode() for words in ("phones: paper protocol", "transformer-o"))
    block.get_by_role("button", name="Copy").click()
    block.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.read().then(items => items[0].types)") == ["image/png"]
    assert page.locator(".block:not(:has(.tools))").count() == 0


def test_the_address_holds_the_view(page):
    page.select_option("[name=track]", "window")
    page.select_option("[name=b]", HOSTILE)
    page.locator("#accuracy").get_by_role("button", name="p50 ms").click()
    page.locator("#intervals").get_by_label("Lift", exact=True).check()
    page.locator("#inputs").get_by_role("link", name="mru").click()
    before = names(page, "accuracy"), page.inner_text("#gap")
    address = page.url
    page.goto("about:blank")
    page.goto(address.replace("?", "?cost=nonsense&"))
    assert (names(page, "accuracy"), page.inner_text("#gap")) == before
    expect(page.locator("#model-mru")).to_have_attribute("open", "")
    expect(drawn(page, "#intervals")).to_contain_text("MRR@5 points over")
    assert HOSTILE in drawn(page, "#intervals").locator(".ytick").all_text_contents()
    expect(page.locator("#cost figure:visible")).to_have_count(1)


def test_on_a_phone_names_stay_beside_their_figures(page):
    page.set_viewport_size(PHONE)
    row = page.locator("#accuracy tbody tr").first
    row.scroll_into_view_if_needed()
    expect(row.locator("td").first).to_be_in_viewport(ratio=1)
    row.locator("td").last.scroll_into_view_if_needed()
    for cell in (row.locator("th"), row.locator("td").last):
        expect(cell).to_be_in_viewport(ratio=0.95)
    expect(drawn(page, "#cost").locator("svg").first).to_have_attribute("width", "351")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_the_page_prints_whole_and_in_plain_words(page):
    page.set_viewport_size({"width": 700, "height": 800})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0
    assert page.locator(".chart:visible").count() == page.locator(".chart:visible:has(.xtick)").count() > 30
    too_wide = "all => all.filter(each => each.getBoundingClientRect().right > innerWidth).map(each => each.id)"
    assert page.locator("table, .main-svg").evaluate_all(too_wide) == []
    text = page.inner_text("body")
    assert re.findall(r"`|\d\.\d{7}|\bN s\b|undefined|NaN(?!\.)|None", text) == []
    assert "Mean reciprocal rank" in text and "more than 300 s" in text
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("details:not([open])").count() > 15


def test_the_index_leads_to_boards_and_models_and_back(site):
    page = site("index.html")
    expect(page.locator("#verdict")).to_contain_text("wide has the best mean rank")
    expect(page.locator("header")).to_contain_text("Simulated data")
    page.get_by_role("link", name="wide", exact=True).click()
    assert names(page, "by-board") == ["phones", "lsapp, cold", "demo (simulated)", "phones, trained on tablets"]
    expect(page.locator("#results .notes")).to_contain_text("nothing Failed. It ran out of memory.")
    drawn(page, "#training")
    page.get_by_role("link", name="All boards").click()
    page.get_by_role("link", name="Open nothing").click()
    expect(page.locator("#verdict")).to_have_text("No model has finished.")


def test_the_site_works_from_a_folder_too(browser, folder):
    with tab(browser, (folder / "site").as_uri()) as page:
        page.goto((folder / "site/board/phones-trained-on-tablets.html").as_uri())
        drawn(page, "#intervals")
        expect(page).to_have_title("phones: paper protocol, standard split, trained on tablets · appbench")
        expect(page.locator(".scope")).to_contain_text("tablets (900 training and 77 validation targets)")


def test_tied_leaders_and_published_figures(site):
    page = site("board/lsapp-cold.html")
    expect(page.locator("#verdict .lead")).to_have_text(re.compile(r"No clear winner: \w+ is tied with (wide|misapp)"))
    expect(page.locator("#accuracy tr.tied")).to_have_count(2)
    expect(page.locator("#gap")).to_contain_text("could be chance")
    expect(page.locator(".scope")).to_contain_text("users whom they never met")
    expect(page.locator("#published")).to_contain_text("not measured here")


def test_few_simulated_users_get_no_winner(site):
    page = site("board/demo-simulated.html")
    expect(page.locator(".caveat")).to_contain_text(["Simulated data", "Too few users"])
    expect(page.locator("#verdict .lead")).to_contain_text("too few users to be sure")
    expect(page.locator("#gap")).to_contain_text("A test needs 10 users.")
    expect(page.locator("#intervals, .best, tr.tied")).to_have_count(0)


def test_preloading_calibration_and_days_survive_a_snapshot_and_are_drawn(browser, tmp_path):
    log = planted_log()
    events = pl.DataFrame({"user": log.user, "timestamp": log.first, "app": [log.apps[app] for app in log.app]})
    appbench.bench(data=events, split="cold", models={HOSTILE: "markov", "mfu": "mfu"}, out=tmp_path / "out")
    replayed = appbench.preload(tmp_path / "out", data=events)
    assert 'id="preload"' in (tmp_path / "out/leaderboard.html").read_text()
    appbench.snapshot(tmp_path / "out", kept := tmp_path / "kept")
    board = appbench.report(kept).row(0, named=True)
    assert pl.read_csv(kept / "preload.csv")["loads"].to_list() == pytest.approx(replayed["loads"].to_list(), abs=1e-4)
    renamed = appbench.api.open_leaderboard(kept).renamed({HOSTILE: "hidden"}).preloading
    assert set(renamed.table()["model"]) == {"hidden", "mfu", "lru", "belady"}

    with tab(browser, address := (kept / "leaderboard.html").as_uri()) as page:
        page.goto(address)
        page.locator("#preload").get_by_text("4 slots").click()
        assert names(page, "preload-4") == replayed.filter(slots=4)["model"].to_list()
        shipped, chart = replayed.filter(slots=4, policy="preload"), drawn(page, "#preload")
        assert chart.evaluate("chart => chart.data[1].y") == pytest.approx(shipped["cold_starts"].to_list(), abs=1e-3)
        assert chart.locator(".legendtext").all_text_contents() == [HOSTILE, "mfu"]
        assert drawn(page, "#days").evaluate("chart => chart.data[0].y[0]") == round(board["day_1_mrr@5"], 2)
        assert drawn(page, "#calibration").locator(".point").count() > 0
        expect(page.locator("#calibration-errors td").last).to_have_text(f"{board['top_calibration_error']:.2f}")
