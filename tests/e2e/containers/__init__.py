"""The real runtimes, in the guest that has them."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.scene")
