import re
from pathlib import Path

import pytest


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", ["python.md", "export.md"])
def test_the_manual_s_code_runs(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {})
