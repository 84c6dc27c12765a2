"""Takes the README's picture, of the first example in docs/viewing.md."""

import io
import re
import sys
from pathlib import Path

from PIL import Image

from tests.replay.browser import chromium, find_chromium

DOCS = Path(__file__).parents[2] / "docs"
STEP = 27


def example():
    page, variables = (DOCS / "viewing.md").read_text(encoding="utf-8"), {}
    source = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    exec(source, variables)
    return variables["view"]


if __name__ == "__main__":
    if not find_chromium():
        sys.exit("The screenshot needs chromium on the PATH.")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1180, "height": 530}, device_scale_factor=1.5)
        page.set_content(example().html)
        page.wait_for_selector("body.ready")
        page.locator("#slider").fill(str(STEP))
        page.locator("#slider").blur()
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(256, dither=Image.Dither.NONE).save(DOCS / "viewing.png", optimize=True)
