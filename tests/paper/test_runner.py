import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

from macso_lib import paper
from macso_lib.cli import main
from macso_lib.paper import _workers
from macso_lib.paper._results import stored_outcomes
from macso_lib.training import _progress

pytestmark = pytest.mark.slow

STUDY = """
dataset = "small.npz"
width = 4
batch_size = 16
device = "cpu"
epochs = {epochs}
methods = ["nll", "nll+macso"]
seeds = [0, 1]
grid = {{ macso = {{ beta = [1, {beta}] }} }}
"""


@pytest.fixture
def study(small_npz, tmp_path):
    def write(epochs=2, beta=5, name="mine", more=""):
        shutil.copy(small_npz, tmp_path)
        (tmp_path / f"{name}.toml").write_text(STUDY.format(epochs=epochs, beta=beta) + more)
        return tmp_path / f"{name}.toml"

    return write


def everything(folder):
    records = stored_outcomes(folder)
    for row in (row for record in records.values() for row in record["history"]):
        del row["seconds"]
    return records, json.loads((folder / "study.json").read_text())


def test_from_the_file_to_tables_and_figures(study, small_npz, tmp_path, capsys):
    out = tmp_path / "out"
    assert main(["study", str(study(more='corruptions = "generated"')), "--out", str(out)]) == 0
    assert main(["tables", "--results", str(out), "--out", str(out)]) == 0
    assert "a stand-in for the -C set" in (out / "table3.md").read_text("utf-8")
    assert "| small | FL | 0 | not run |" in capsys.readouterr().out
    options = ["--results", str(out), "--out", str(out), "--dataset", str(small_npz)]
    assert main(["figures", *options]) == 0
    assert "Not run: needs MDCA" in capsys.readouterr().out
    for name, count, kinds in (("figure", 6, "png pdf csv"), ("table", 4, "md csv tex")):
        assert all(len(list(out.glob(f"{name}?.{kind}"))) == count for kind in kinds.split())
    assert main(["scorecard", "--results", str(out), "--out", str(out)]) == 0
    assert r"9.17 $\to$ 1.36 & - &" in (out / "scorecard.tex").read_text("utf-8")  # not our data
    assert ",'=A1," in (out / "figure3.csv").read_text("utf-8")


def test_two_commands_at_once_keep_each_others_runs(study, tmp_path, monkeypatch):
    path, out, wait = study(), tmp_path / "out", _workers.Serial.wait

    def meanwhile(pool):
        monkeypatch.undo()
        paper.run_study(path, out, only=["small/nll+macso"])
        return wait(pool)

    monkeypatch.setattr(_workers.Serial, "wait", meanwhile)
    paper.run_study(path, out, only=["small/nll"])
    assert [len(runs) for runs in paper.load_results(out)["small"].values()] == [2, 2]


def test_a_broken_study_resumes_and_finished_runs_are_skipped(study, tmp_path, monkeypatch):
    epochs_trained = []

    def count(self, history):
        epochs_trained.append(len(history))
        if len(epochs_trained) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(_progress.Progress, "end_epoch", count)
    assert main(["study", str(study()), "--out", str(tmp_path / "out")]) == 130
    assert not everything(tmp_path / "out")[1]["complete"]
    for _ in range(2):
        assert paper.run_study(study(), tmp_path / "out") == {}
        assert epochs_trained == [1, 2] * 5
    assert everything(tmp_path / "out")[1]["complete"]


def test_a_failure_is_reported_and_the_rest_goes_on(study, tmp_path, capsys):
    assert main(["study", str(study(beta=1e30)), "--out", str(tmp_path / "out")]) == 1
    assert "beta1e+30-seed0. FloatingPointError: Training diverged" in capsys.readouterr().err
    runs = paper.load_results(tmp_path / "out")["small"]["nll+macso"]
    assert [(run.config.beta, run.config.seed) for run in runs] == [(1, 0), (1, 1)]


def test_parts_add_up_and_another_study_never_overwrites_them(study, tmp_path):
    out = tmp_path / "out"
    for part in ("small/nll+macso", "small/nll"):
        paper.run_study(study(), out, only=[part])
    before = everything(out)
    assert before[1]["complete"]
    with pytest.raises(FileExistsError, match="epochs is 2 there and 3 here"):
        paper.run_study(study(epochs=3), out)
    with pytest.raises(FileExistsError, match="holds the study 'mine'"):
        paper.run_study(study(name="other"), out)
    assert everything(out) == before


def test_a_dry_run_lists_and_writes_nothing(study, tmp_path, capsys):
    assert main(["study", str(study()), "--out", str(tmp_path / "out"), "--dry-run"]) == 0
    assert "5 runs, 5 to run: about" in capsys.readouterr().out
    assert not (tmp_path / "out").exists()


def test_the_papers_grid_is_listed_without_its_data(tmp_path, capsys, monkeypatch):
    for variable in ("MACSO_DATA", "TORCH_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert main(["study", "paper", "--out", str(tmp_path), "--dry-run"]) == 0
    listed = capsys.readouterr().out.splitlines()
    last_seeds = {tuple(line.strip().split("/")[:2]) for line in listed if "seed9" in line}
    assert last_seeds >= set(paper.published()[["dataset", "method"]].itertuples(index=False))


def test_local_workers_equal_a_serial_study(study, tmp_path):
    command = ["-m", "macso_lib", "study", study(), "--workers", "2", "--out", tmp_path / "two"]
    subprocess.run([sys.executable, *command], check=True, timeout=600)
    paper.run_study(study(), tmp_path / "one")
    assert everything(tmp_path / "two") == everything(tmp_path / "one")


def test_a_cluster_that_loses_a_worker_equals_a_serial_study(study, tmp_path):
    """Each worker has a disk of its own, and one is killed once it has saved an epoch."""
    path, loopback = study(epochs=15), {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **loopback) as cluster, Client(cluster) as client:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--local-directory"]
        workers = [subprocess.Popen([*command, tmp_path / disk]) for disk in ("doomed", "spared")]
        with ThreadPoolExecutor(1) as thread:
            try:
                client.wait_for_workers(2, timeout=300)
                job = thread.submit(paper.run_study, path, tmp_path / "far", scheduler=address)
                while not list((tmp_path / "doomed").glob("*/macso-*/checkpoint.pt")):
                    assert not job.done(), job.result()
                    time.sleep(0.02)
                workers[0].kill()
                assert job.result(timeout=600) == {}
            finally:
                for worker in workers:
                    worker.kill()
                    worker.wait()
    assert list((tmp_path / "doomed").glob("*/macso-*/checkpoint.pt")), "it was killed mid-run"
    paper.run_study(path, tmp_path / "near")
    assert everything(tmp_path / "far") == everything(tmp_path / "near")
