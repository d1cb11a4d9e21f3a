import os
import socket

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def without_syncing():
    """No test can see what a sync does. Those of crashes run in processes of their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


def is_isolated():
    """Whether loopback is the only network there is, and Ray reports no usage."""
    interfaces = {name for _, name in socket.if_nameindex()}
    return interfaces == {"lo"} and os.environ.get("RAY_USAGE_STATS_ENABLED") == "0"


@pytest.hookimpl(tryfirst=True)  # before any fixture can start an engine
def pytest_runtest_setup(item):
    if item.get_closest_marker("isolated") and not is_isolated():
        pytest.skip("Ray and Spark reach outward; run: .ci/isolated pytest -m isolated")


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("forbid_skips") and reporter and reporter.stats.get("skipped"):
        reporter.line("")
        for report in reporter.stats["skipped"]:
            reporter.line(f"forbidden skip: {report.nodeid}: {report.longrepr[-1]}", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
