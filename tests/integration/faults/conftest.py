import pytest

from tests.integration.faults.promises import Promises
from tests.integration.faults.proxy import POD_WATCH, Proxy


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster.control_plane) as proxy:
        yield proxy


@pytest.fixture
def start(cluster, proxy):
    """Starts a dibs that reaches the API server through the proxy."""
    kubeconfig = cluster.release.write_kubeconfig(proxy.url)

    def start(**options):
        dibs = cluster.start_dibs(kubeconfig=kubeconfig, **options)
        if options.get("wait", True):
            cluster.wait_for(lambda: proxy.watching(POD_WATCH))
        return dibs

    return start


@pytest.fixture(autouse=True)
def promises(cluster, proxy):
    yield (promises := Promises(cluster))
    proxy.heal()
    promises.check()
