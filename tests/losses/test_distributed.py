import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

SCRIPT = str(Path(__file__).with_name("two_ranks.py"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="names the loopback interface as Unix does")
def test_two_ranks_equal_one_process_on_the_joined_batch(tmp_path):
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    outs = [tmp_path / f"rank{rank}.pt" for rank in (0, 1)]
    ranks = [
        subprocess.Popen([sys.executable, SCRIPT, str(rank), tmp_path / "store", out], env=env)
        for rank, out in enumerate(outs)
    ]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    alone = runpy.run_path(SCRIPT)["three_epochs"]()
    assert alone[-1][0] > 0
    for out in outs:
        torch.testing.assert_close(torch.load(out, weights_only=True), alone)
