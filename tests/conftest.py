import pytest

from devtools import native, store
from devtools.sandbox import Sandbox

USUAL_TOOLKITS = {"11.8", "12.1", "12.4", "12.6", "13.0"}


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="fetch every toolkit and client, and skip no test")
    parser.addoption("--gpu", action="store_true", help="run tests/gpu")


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and not item.config.getoption("--all"):
        pytest.skip("runs with scripts/test --all")
    if item.path.parent.name == "gpu" and not item.config.getoption("--gpu"):
        pytest.skip("needs a GPU: scripts/test-gpu")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--all") and item.path.parent.name != "gpu":
        report.outcome, report.longrepr = "failed", f"--all skips nothing, but this cannot run: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def toolkit(pytestconfig):
    def fetch(version):
        if version not in USUAL_TOOLKITS and not pytestconfig.getoption("--all"):
            pytest.skip(f"needs CUDA {version}, which scripts/test --all fetches")
        return store.toolkit(version)

    return fetch


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Builds each of tests/native once for each name."""
    folder = tmp_path_factory.mktemp("native")

    def build(source, name, *flags):
        return folder / name if (folder / name).exists() else native.build(source, folder / name, *flags)

    return build


@pytest.fixture(scope="session")
def fake_nvrtc(built):
    return built("fake_nvrtc.c", "libfakenvrtc.so")


@pytest.fixture
def alone(box, toolkit):
    """An NVRTC with no headers anywhere near it."""

    def place(version):
        kit = toolkit(version)
        return box.place("apart/from/all/else", kit.nvrtc, kit.builtins) / kit.nvrtc.name

    return place


@pytest.fixture
def cuguard(box):
    return lambda *arguments, **options: box.run(store.COMMAND, *arguments, guarded=False, **options)


@pytest.fixture
def compile_with(box, toolkit):
    def run(version, source, options, **env):
        expanded = [
            flag for option in options for flag in (toolkit(option[1:-1]).flags if option[0] == "{" else [option])
        ]
        process, env = {"locale": "de_DE.UTF-8"}, {"LOCPATH": store.locales(), **env}
        return box.compile(toolkit(version).nvrtc, source, expanded, process=process, env=env)

    return run
