"""The replay report is legible in Chromium, on a short history and across the end of a month."""

from itertools import combinations

import pytest

from coralbot.sandbox.sample import generate_history
from tests.evaluation.test_evaluate_command import evaluate, newcomers_who_ask, write_history

BOXES = """plot => [...plot.querySelectorAll("text")].map(text => {
    const box = text.getBoundingClientRect();
    return [text.textContent, box.left, box.right, box.top + 2, box.bottom - 2];
})"""
OVERFLOWS = "each => each.some(box => box.scrollWidth > box.clientWidth)"


@pytest.mark.parametrize(
    ("count", "share", "generate"), [(40, 0.5, generate_history), (120, 0.9, newcomers_who_ask)]
)
def test_the_report_is_legible_on_a_phone_and_in_the_dark(page, tmp_path, count, share, generate):
    history, report = (
        write_history(tmp_path / "history.jsonl", generate(count)),
        tmp_path / "out.html",
    )
    evaluate(history, "--ranker", "untrained", "--test-share", share, "--report", report)
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(report.as_uri())
    assert not page.locator("html, .scroll").evaluate_all(OVERFLOWS)
    for plot in page.locator("figure svg").all():
        for one, other in combinations(plot.evaluate(BOXES), 2):
            is_apart = (
                one[2] + 3 <= other[1] or other[2] + 3 <= one[1] or one[4] <= other[3] or other[4] <= one[3]
            )
            assert is_apart, (one, other)
    has_plot = page.get_by_role("img", name="Stated chance").count() == 1
    assert has_plot == (count > 40) != ("too few names to plot" in page.inner_text("main"))

    def colours():
        text = page.locator("figure text").last.evaluate("text => getComputedStyle(text).fill")
        return {text, page.evaluate("getComputedStyle(document.body).backgroundColor")}

    light = colours()
    page.emulate_media(color_scheme="dark")
    assert not light & colours()
