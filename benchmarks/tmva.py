"""`auto` beside TMVA's BDT with its defaults, on HIGGS. It needs ROOT's `root` on the PATH. About two minutes."""

import contextlib
from pathlib import Path

import click
import numpy as np
import pandas as pd
import uproot
from sklearn.metrics import roc_curve

from benchmarks.harness import DATA, higgs_tune, report, timed, work_option
from higgs_tune import load_model

# It trains on all but one event of each class, and writes its score for each held-out event.
MACRO = """
void bdt() {
  TFile events("events.root");
  auto holdout = events.Get<TTree>("holdout");
  TMVA::Factory factory("higgs", "Silent:!DrawProgressBar:AnalysisType=Classification");
  TMVA::DataLoader loader("dataset");
  TMVA::Reader reader("Silent");
  std::vector<float> values(holdout->GetNbranches());
  for (size_t at = 0; at < values.size(); at++) {
    auto name = holdout->GetListOfBranches()->At(at)->GetName();
    loader.AddVariable(name);
    reader.AddVariable(name, &values[at]);
    holdout->SetBranchAddress(name, &values[at]);
  }
  loader.AddSignalTree(events.Get<TTree>("signal"));
  loader.AddBackgroundTree(events.Get<TTree>("background"));
  loader.PrepareTrainingAndTestTree("", "nTest_Signal=1:nTest_Background=1");
  factory.BookMethod(&loader, TMVA::Types::kBDT, "BDT", "");
  factory.TrainAllMethods();
  reader.BookMVA("BDT", "dataset/weights/higgs_BDT.weights.xml");
  std::ofstream scores("scores.txt");
  for (Long64_t entry = 0; entry < holdout->GetEntries(); entry++) {
    holdout->GetEntry(entry);
    scores << reader.EvaluateMVA("BDT") << "\\n";
  }
}
"""


def holdout_cost(fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
    return 19_799.2 * fpr + 20_080 * (1 - tpr)


@click.command(help=__doc__)
@click.option("--budget", default=30)
@work_option
def main(budget: int, work: Path) -> None:
    training, holdout = (pd.read_parquet(DATA / f"higgs_{name}.parquet") for name in ("rare", "holdout"))
    trees = {"signal": training[training.label == 1], "background": training[training.label == 0], "holdout": holdout}
    with contextlib.chdir(work):
        with uproot.recreate("events.root") as file:
            for name, frame in trees.items():
                file.mktree(name, {column: frame[column].to_numpy("f4") for column in frame if column != "label"})
        Path("bdt.C").write_text(MACRO)
        seconds = timed("root", "-l", "-b", "-q", "bdt.C").seconds
        theirs = holdout_cost(*roc_curve(holdout.label, np.loadtxt("scores.txt"))[:2]).min()
        report("TMVA's BDT, at the holdout's own best cut", f"{theirs:,.0f} in {seconds:.0f} s")

        files = "--signal=events.root:signal", "--background=events.root:background"
        seconds = higgs_tune("auto", *files, "--budget", budget, "--out", "run").seconds
        called = load_model("run").predict(holdout)
    ours = holdout_cost(called[holdout.label == 0].mean(), called[holdout.label == 1].mean())
    report("`auto`, at its saved cut", f"{ours:,.0f} in {seconds:.0f} s", "lower", bool(ours < theirs))


if __name__ == "__main__":
    main()
