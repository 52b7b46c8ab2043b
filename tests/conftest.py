import fcntl

import pytest


@pytest.fixture(autouse=True)
def one_at_a_time_on_the_gpu(request, tmp_path_factory):
    """Under xdist, another test's kernels would change the load that a diagnosis rests on."""
    if request.node.get_closest_marker("gpu") is None:
        yield
        return
    with open(tmp_path_factory.getbasetemp().parent / "gpu.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
