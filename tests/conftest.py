"""What holds for every test."""

import pytest


@pytest.fixture(autouse=True, scope="session")
def _spare_the_users_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHMP_LINT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TORCHMP_LINT_NO_CACHE", raising=False)
        yield
