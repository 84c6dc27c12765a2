import re
from pathlib import Path

import numpy as np

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")


def test_the_example_blurs_the_image():
    (example,) = re.findall(r"```python\n(.*?)```", README, flags=re.DOTALL)
    variables = {}
    exec(example, variables)
    ramp = np.arange(48 * 64).reshape(48, 64)
    np.testing.assert_array_equal(variables["result"][1:-1, 1:-1], ramp[1:-1, 1:-1])
