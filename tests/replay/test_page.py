"""The page in a browser, seen as a user sees it: by its pixels, its text and its tooltips."""

import itertools

import numpy as np
import pytest

import pyhalide as hl
from tests.replay.browser import chromium, find_chromium
from tests.replay.pipelines import all_ranks, race, stencil, x, xi, y

ORANGE, BLUE, PALE_BLUE, EMPTY = (230, 159, 0), (0, 114, 178), (169, 214, 242), (237, 240, 242)
RED = (195, 63, 0)

# The box around a canvas's pixels of any of some colours, and the colour of one pixel.
_BOX = """(canvas, colours) => {
  const {data, width} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const [xs, ys] = [[], []];
  for (let at = 0; at < data.length; at += 4) {
    if (data[at + 3] === 255 && colours.some(one => one.every((v, n) => v === data[at + n]))) {
      xs.push(at / 4 % width);
      ys.push(Math.floor(at / 4 / width));
    }
  }
  return xs.length ? [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)] : null;
}"""


@pytest.fixture(scope="module")
def tab():
    pytest.importorskip("playwright")
    if not find_chromium():
        pytest.skip("Chromium is not installed.")
    with chromium() as browser:
        yield browser.new_page(viewport={"width": 1200, "height": 800})


@pytest.fixture
def show(tab, tmp_path):
    """Opens a saved page. It must log no error, open no dialog, and ask for nothing but itself."""
    problems, path = [], tmp_path / "page.html"
    listeners = {
        "console": lambda message: message.type == "error" and problems.append(message.text),
        "pageerror": problems.append,
        "dialog": lambda dialog: (problems.append(dialog.message), dialog.dismiss()),
        "request": lambda request: request.url != path.as_uri() and problems.append(request.url),
    }
    listeners = {event: (lambda one, call=call: call(one)) for event, call in listeners.items()}

    def show(*views):
        if views[1:]:
            path.write_text("".join(view._repr_html_() for view in views), encoding="utf-8-sig")
        else:
            views[0].save(path)
        tab.goto(path.as_uri())
        for frame in tab.frames[1:] or tab.frames:
            frame.wait_for_selector("body.ready")
        return tab

    tab.emulate_media(color_scheme="light")
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []


def canvas_of(page, label):
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    return page.get_by_role("img", name=label, exact=True)


def tips_on(page, label, colour):
    """What the tooltip says at the top left and the bottom right of the pixels of a colour."""
    canvas, tips = canvas_of(page, label), []
    left, top, right, bottom = canvas.evaluate(_BOX, [colour])
    for across, down in ((left + 6, top + 6), (right - 6, bottom - 6)):
        canvas.hover(position={"x": across, "y": down})
        tips.append(page.inner_text("#tip"))
    return tips


def headings(tips):
    return [tip.splitlines()[0] for tip in tips]


def test_the_slider_moves_the_cells_and_the_place_in_the_nest(show):
    rows, out = stencil()
    rows.compute_root()
    page, name = show(hl.visualize(out, [3, 3])), rows.name()
    assert canvas_of(page, name).evaluate(_BOX, [PALE_BLUE, BLUE]) is None
    page.fill("#slider", "6")
    assert headings(tips_on(page, name, PALE_BLUE)) == [f"{name}[0, -1] = -10", f"{name}[2, 0] = 2"]
    page.fill("#slider", str(15 + 5))
    first, last = tips_on(page, name, BLUE)
    assert headings([first, last]) == [f"{name}[2, 0] = 2", f"{name}[2, 2] = 22"]
    assert "loaded now" in first
    assert page.locator(".row.around .position:visible").all_inner_texts() == ["1", "2"]
    assert page.inner_text(".row.now").startswith(f"{out.name()}(x, y) = ")
    assert page.inner_text(".func.now .name") == out.name()
    assert f"{out.name()}[2, 1] = 24" in page.inner_text("#story")
    page.fill("#slider", "0")
    assert canvas_of(page, name).evaluate(_BOX, [PALE_BLUE, BLUE]) is None


def test_keys_buttons_clicks_and_play(show):
    rows, out = stencil()
    rows.compute_root()
    page = show(hl.visualize(out, [3, 3]))

    def after(key):
        page.keyboard.press(key)
        return int(page.input_value("#slider"))

    keys = ["ArrowRight", "Shift+ArrowRight", "ArrowLeft", "End", "ArrowRight", "Home"]
    assert [*map(after, keys)] == [1, 15, 14, 23, 23, 0]
    page.click("#forward")
    assert page.inner_text("#counter") == "2 / 24"
    page.locator(".row.compute").last.click()
    assert page.input_value("#slider") == "15"
    page.select_option("#speed", "120")
    page.click("#play")
    page.wait_for_selector("#counter:text-is('24 / 24')")
    assert page.inner_text("#play") == "Play"


def test_a_vector_lights_up_at_once(show):
    rows, out = stencil()
    out.split(x, x, xi, 4).vectorize(xi).parallel(y)
    page = show(hl.visualize(out, [8, 2]))
    page.fill("#slider", "1")
    assert headings(tips_on(page, rows.name(), ORANGE)) == [
        f"{rows.name()}[{at}]" for at in ("4, -1", "7, 2")
    ]
    assert "2 tasks of 4 lanes at once" in page.inner_text("#story")


def test_a_fault_is_marked_on_its_cell(show):
    counts = race()
    page, name = show(hl.visualize(counts, [4])), counts.name()
    assert page.inner_text("#verdict") == "1 fault"
    assert "iteration 1 writes 1 to it, and iteration 3 reads it" in page.inner_text(".fault pre")
    assert page.locator(".row.around .position:visible").all_inner_texts() == ["3"]
    for tip in tips_on(page, name, RED):
        assert tip.startswith(f"{name}[2] = 1\n") and "is in a race" in tip


def test_a_kernel_has_its_counts(show):
    ramp = hl.Func()
    ramp[x] = x
    page = show(hl.visualize(ramp.gpu_tile(x, xi, 8), [16]))
    assert "has 2 block(s), of 8 thread(s)" in page.inner_text(".kernel summary")
    page.click(".kernel summary")
    assert page.inner_text(".kernel pre").split()[-4:] == ["2", "2", "2", "48"]


def test_a_fault_outside_a_buffer_has_a_cell_too(show):
    f = hl.Func("f")
    f[x, y] = hl.Buffer(np.zeros((3, 3), np.uint8), "small")[x, y - 1]
    page = show(hl.visualize(f, [3, 3]))
    for tip in tips_on(page, "small", RED):
        assert tip.startswith("small[0, -1]\n") and "outside the buffer" in tip


def test_every_rank_and_a_tuple(show):
    funcs = all_ranks()
    page = show(hl.visualize(funcs.out, [4, 3, 3, 2]))
    page.keyboard.press("End")
    labels = [canvas.get_attribute("aria-label") for canvas in page.locator(".card canvas").all()]
    planes = [f"{funcs.out.name()} c={c} n={n}" for n in range(2) for c in range(3)]
    assert labels[-6:] == planes
    for label, heading in [
        ("batch z=2 w=1", "batch[3, 2, 2, 1] = 70"),
        (funcs.table.name(), f"{funcs.table.name()}[70] = 140"),
        (f"{funcs.pair.name()} [0]", f"{funcs.pair.name()}[3, 2][0] = 70"),
        (funcs.total.name(), f"{funcs.total.name()}[()] = 9"),
    ]:
        assert headings(tips_on(page, label, BLUE)) == [heading] * 2
    assert canvas_of(page, f"{funcs.pair.name()} [1]").evaluate(_BOX, [BLUE]) is None


def test_names_stay_text(show):
    names = [
        "</script><img src=x onerror=alert(1)>",
        '"><b>&amp;${alert(2)}',
        "<!--<svg onload=alert(3)> é",
    ]
    source, f, v = hl.Buffer(np.zeros(2, np.uint8), names[0]), hl.Func(names[1]), hl.Var(names[2])
    f[v] = source[v]
    view = hl.visualize(f, [3])
    page = show(view, view).frames[1]
    assert page.inner_text("h1") == page.title() == f"{f.name()} at [3]"
    assert page.locator(".func .name").all_inner_texts() == [names[0], f.name()]
    assert page.inner_text(".row.for .text") == names[2]
    assert names[0] in page.inner_text(".fault pre")
    assert names[0] in tips_on(page, names[0], RED)[0]
    assert page.locator("img, b, [onload]").count() == 0


def test_views_in_one_notebook_keep_to_themselves(show):
    view = hl.visualize(stencil()[1], [3, 3])
    first, second = show(view, view).frames[1:]
    first.press("#slider", "End")
    first.click("#theme")
    assert (first.inner_text("#counter"), second.inner_text("#counter")) == ("9 / 9", "1 / 9")
    assert paper_of(first) != paper_of(second)


def paper_of(page):
    return page.evaluate("getComputedStyle(document.body).backgroundColor")


def test_cells_follow_the_theme(show):
    _, out = stencil()
    page = show(hl.visualize(out, [3, 3]))
    light = paper_of(page)
    page.emulate_media(color_scheme="dark")
    assert paper_of(page) != light
    assert canvas_of(page, out.name()).evaluate(_BOX, [EMPTY]) is None
    page.click("#theme")
    assert paper_of(page) == light
    assert canvas_of(page, out.name()).evaluate(_BOX, [EMPTY])


def test_with_a_hundred_funcs_it_shows_those_at_work(show):
    funcs = [hl.Func() for _ in range(100)]
    funcs[0][x, y] = hl.u8(x + y)
    for producer, consumer in itertools.pairwise(funcs):
        consumer[x, y] = producer[x, y] + funcs[0][x, y]
        producer.compute_root()
    with pytest.warns(UserWarning, match="max_events"):
        page = show(hl.visualize(funcs[-1], [40, 40], max_events=2000))
    assert "first 2 iterations" in page.inner_text(".notice")
    assert page.inner_text("#verdict") == "not checked"
    page.locator(".func").nth(70).click()
    titles = page.locator(".card:visible h3").all_inner_texts()
    assert titles == [f"{funcs[at].name()}[x, y]" for at in (0, 69, 70)]
    pane, row = (page.locator(one).bounding_box() for one in ("#nest", ".row.now"))
    assert pane["y"] <= row["y"] <= pane["y"] + pane["height"] - row["height"]
    page.uncheck("#focus")
    assert page.locator(".card:visible").count() == 100
