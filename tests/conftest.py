import os
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from helpers import train

settings.register_profile("airfed", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("airfed")
threadpool_limits(1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("AIRFED_TEST_FORBID_SKIPS"):
        report.outcome, report.longrepr = "failed", f"A skip is a failure here: {report.longrepr}"
    return report


def outside(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def data_dir():
    return outside("AIRFED_TEST_DATA", "the folder of real channel data")


@pytest.fixture(scope="session")
def network_sandbox():
    """Ray is started only behind this."""
    return outside("AIRFED_TEST_NETWORK_SANDBOX", "a wrapper that leaves a command only loopback")


@pytest.fixture(scope="session")
def quick_run(tmp_path_factory):
    """The folder and the summary of the quick preset, run in one process."""
    folder = tmp_path_factory.mktemp("quick")
    return folder, train(folder)


@pytest.fixture(scope="session")
def fashion_dir():
    return outside("AIRFED_TEST_FASHION", "the folder of Fashion-MNIST's four idx files")


@pytest.fixture(scope="session")
def wheels_dir():
    return outside("AIRFED_TEST_WHEELS", "the folder that `pip wheel --wheel-dir FOLDER .` fills")
