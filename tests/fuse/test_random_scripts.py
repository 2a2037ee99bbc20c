"""A fused script leaves the results and the arguments that the plain script leaves."""

import pytest
from fusing import namespace
from random_scripts import check_seed, failure, script_for, shrunk

import dpreduce as dr

BATCHES = 4


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_scripts(request, lib, batch):
    namespace(lib)
    count = {"host": 200, "cuda": 24, "sycl": 4}[lib.backend]
    count *= 10 if request.config.getoption("--every-kernel") else 1
    for seed in range(batch, count, BATCHES):
        check_seed(lib, seed)


@pytest.mark.backend("host")
def test_a_lost_write_is_noticed_and_its_script_is_shrunk(lib, monkeypatch):
    namespace(lib)
    monkeypatch.setattr(dr, "fuse", lambda f: lambda xp, n, a, *rest: f(xp, n, a.copy("K"), *rest))
    scripts = (script_for(lib, seed) for seed in range(20))
    script = next(x for x in scripts if len(x.statements) > 8 and failure(lib, x))
    assert len(shrunk(lib, script, failure(lib, script))[0].statements) <= 3
