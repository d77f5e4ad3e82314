from contextlib import closing

import pytest
from deployed import Commands


@pytest.fixture
def commands(tmp_path):
    with closing(Commands(tmp_path)) as started:
        yield started
