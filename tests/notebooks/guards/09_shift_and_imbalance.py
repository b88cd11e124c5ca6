clean = np.mean([run.record["test"]["raw"]["accuracy"] for run in cifar["nll"]])
bins = [run.record["test"]["raw"]["bins"] for run in cifar["nll"]]
sure = np.mean([sum(b["confidence_sum"]) / sum(b["count"]) for b in bins])
assert (round(100 * clean), round(100 * sure)) == (65, 79)
assert cifar["nll"][0].config.corrupted_size == 2000 and len(shift) == 2 * 3 * 40
assert shifted.ece_scaled["nll"] < shifted.ece["nll+macso"] < shifted.ece["nll"]
top_left = worst.query("accuracy < 3 and ece > 75").reset_index()
assert len(top_left) == 6 and top_left.kind.str.endswith("noise").all()
noise = shift[shift.kind.str.endswith("noise") & (shift.severity == 5)]
assert noise.groupby(["method", "kind"]).confidence.mean().min() > 75
assert noise.query("method == 'nll'").groupby("kind").confidence.mean().min() > 100 * sure
ends = shift.query("method == 'nll'").assign(noise=lambda rows: rows.kind.str.endswith("noise"))
ends = ends.groupby(["severity", "noise"])[["confidence", "accuracy"]].mean()
moved = ends.loc[5] - ends.loc[1]
assert moved.accuracy[False] < moved.confidence[False] < 0 < moved.confidence[True]
small_nll = corruption_table(small["cifar100"]["nll"])
assert small_nll.confidence.mean() < plain.confidence.mean() - 20

assert [small["cifar100"][m][0].config.beta for m in ("fl+mdca", "nll+mbls")] == [10, 0.3]
assert set(against.loc["CIFAR-10, convnet"].verdict) == {"inconclusive"}
leads = against.loc["CIFAR-100, laptop"].difference.unstack()
assert (leads["both scaled"] / leads["as trained"] < 0.5).all()
assert on_svhn.low["as trained"] < 0.53 - 0.61 < on_svhn.high["as trained"]

ece = tail.groupby(["method", "experiment"])[["ece", "ece_scaled"]].mean()
assert (ece.ece_scaled["nll"] < ece.ece["nll+macso"]).tolist() == [True, True, True, False]
assert ece.ece["nll"].idxmin() == 100 and sizes[100].iloc[:5].sum() > 0.9 * sizes[100].sum()
assert (sizes[100] < 100).sum() == 5
rare = ratios.query("classes == 'rare'").pivot_table("ratio", "seed", "method")
assert round(rare["nll+macso"].mean(), 2) == 0.83
assert len(rare) == 5 and (rare["nll+macso"] < rare["nll"]).all()
assert tail.query("experiment == 100").ece_floor.min() > 0.4  # the quiz
