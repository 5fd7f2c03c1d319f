"""What each rule reports and fixes. `harness.py` says how to add a case."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.harness")
