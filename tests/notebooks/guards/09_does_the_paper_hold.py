from macso_lib import studies

small = results["laptop/cifar100"]
accuracy = [studies.by_seed(each["nll"], "test", ["accuracy"]).accuracy for each in (cifar, small)]
assert [round(each.mean()) for each in accuracy] == [65, 39]
assert [each["nll"][0].record["data"]["sizes"]["train"] for each in (cifar, small)] == [45e3, 20e3]
assert {len(runs) for runs in small.values()} == {3, 5} and found.seeds == 3 and card.seeds[8] == 10

assert set(card.verdict[[1, 2, 5, 6, 10, 13]]) == {"supported"} and "FL+MDCA" in card.remark[13]
assert set(card.verdict[[3, 4, 8, 9]]) == {"inconclusive"} and round(card.rival_score[3], 1) == 2.1
focal = [studies.by_seed(cifar[method], "test", ["ece"]).ece for method in ("fl+macso", "fl")]
assert (focal[0] < focal[1]).all()
assert claimed.between(ours.low, ours.high)[[3, 4]].all()
assert set(paper.scorecard({"laptop/cifar100": small}).verdict[[3, 4]]) == {"supported"}
assert (round(ours.gain[1]), round(claimed[1])) == (83, 85)
assert [small[method][0].config.beta for method in ("fl+mdca", "nll+mbls")] == [10, 0.3]
assert larger + smaller >= len(lower) / 3 and smaller == 0

with_t, macso = ece["With a temperature", "NLL"], ece["As trained", "NLL+MACSO"]
assert (round(with_t["cifar100"], 1), round(macso["cifar100"], 1)) == (1.1, 2.4)
assert (with_t < macso)[["cifar10", "cifar100", "tiny-imagenet"]].all()
assert card.verdict_scaled[[1, 10]].tolist() == ["inconclusive", "contradicted"]
calibrated = macso_against("nll", "ece", False).filter(regex="augmented|svhn", axis=0)
assert set(calibrated.verdict) == {"inconclusive"}
assert (calibrated.rival_score < calibrated.rival_floor + 0.5).all()

assert proper.verdict.value_counts()[VERDICTS].tolist() == [6, 8, 2]
on_cifar = proper.loc["replication/cifar100"]
assert (round(on_cifar.rival_score, 3), round(on_cifar.score, 3)) == (1.291, 1.252)
assert round(gains(proper).gain["replication/cifar100"]) == 3 and gains(proper).gain.max() < 10
for name in proper.index[proper.verdict == "contradicted"]:
    assert name in ("laptop/pneumoniamnist", "beyond-images/mendeley")
    assert studies.notes(experiments)[name, "nll+macso"].lost
    val, test = (
        studies.by_seed(experiments[name]["nll"], s, ["accuracy"]) for s in ("val", "test")
    )
    assert (val - test).accuracy.mean() > 5
theirs = paper.published().query("table == 1 and dataset == 'cifar10' and metric == 'ece'")
assert theirs.set_index("method")["mean"][["nll_soft", "nll+macso"]].tolist() == [1.37, 2.86]
on_cifar10 = soft["ECE"][["laptop/cifar10", "replication/cifar10"]]
assert on_cifar10.tolist() == ["contradicted", "supported"]
alone = macso_against("nll_soft", "nll", scaled=True).loc["replication/cifar100"]
assert (round(alone.rival_score, 3), alone.verdict) == (1.222, "contradicted")
too_far = [run.record["temperature"] for run in replication["cifar10"]["nll_soft"]]
assert round(np.mean(too_far), 2) == 0.80
for name, verdict in {"cifar100": "contradicted", "cifar10": "supported"}.items():
    runs = paper.load_results("mechanism")[name]
    assert paper.compare(runs["nll+macso"], runs["nll_soft"], "nll", scaled=True).verdict == verdict

assert len(shift) == 2 * 3 * 40 * 2 and shifted.accuracy.between(30, 36).all()
assert shifted.ece.round().tolist()[:3] == [38, 21, 24]  # NLL, NLL scaled, NLL+MACSO
curves = shift.pivot_table("ece", "severity", ["kind", "method", "stage"])
assert (curves.loc[5] > curves.loc[1]).all()
assert quiet["NLL", "scaled"] < quiet["NLL+MACSO", "as trained"] < quiet["NLL", "as trained"] / 2
assert (curves["Noise"] > 2 * curves["The other five kinds"]).all(axis=None)

assert tails.verdict.tolist() == ["supported"] * 3
assert actual[:5].sum() > 0.9 * actual.sum() and actual[5:].max() < actual[:5].min()
assert round(rare.loc["NLL+MACSO"].mean(), 2) == 0.83
assert (rare.loc["NLL+MACSO"] < rare.loc["NLL"]).all() and abs(rare.loc["NLL"].mean() - 1) < 0.05
sums = [run.record["test"]["class_bins"] for run in experiments["laptop/tail-100"]["nll"]]
by_class = np.mean([np.sum(each["confidence_sum"], axis=1) for each in sums], axis=0) / actual
assert by_class[5:].min() < 0.9 and by_class[5:].max() > 1.1

for name, expected in {"whitened": [47, 12], "plain": [42, 39]}.items():
    record = paper.load_results("whitening")[name]["nll"][0].record
    copies = {(each["name"], each["severity"]): each for each in record["corruptions"]}
    pair = record["test"], copies["gaussian_noise", 1]
    assert [round(100 * each["raw"]["accuracy"]) for each in pair] == expected
