"""Evaluates expressions with TTree::Draw. `root_expressions.py` runs this in a Python that has ROOT.

Usage: python root_draw.py FILE TREE < expressions.json. Prints ROOT's version, then one JSON line an expression.
"""

import json
import os
import signal
import sys
from multiprocessing import RawValue

import ROOT


def draw_expression(tree: ROOT.TTree, text: str) -> dict | None:
    """Return the value of each entry that has one and the entries that pass, or None if ROOT rejects `text`."""
    # Without a histogram's name at the end, Draw takes a shift for one.
    count = tree.Draw(f"Entry$:({text})>>histogram", "", "goff")
    if count < 0:
        return None
    values = [None] * tree.GetEntries()
    for index in range(count):
        values[int(tree.GetV1()[index])] = tree.GetV2()[index]
    count = tree.Draw("Entry$", text, "goff")
    return {"values": values, "selected": [int(tree.GetV1()[index]) for index in range(count)]}


def main() -> None:
    ROOT.gErrorIgnoreLevel = ROOT.kFatal
    file = ROOT.TFile(sys.argv[1])
    tree = file.Get(sys.argv[2])
    draw_expression(tree, "Entry$")  # compiles the bindings once, before the forks
    signal.signal(signal.SIGFPE, signal.SIG_DFL)
    print(json.dumps(ROOT.gROOT.GetVersion()), flush=True)
    texts = json.load(sys.stdin)
    next_index = RawValue("i", 0)
    # A modulo by zero kills the process, and Phi_mpi_pi of a huge angle never returns, so a child does the work.
    while next_index.value < len(texts):
        if os.fork() == 0:
            for text in texts[next_index.value :]:
                next_index.value += 1
                signal.setitimer(signal.ITIMER_VIRTUAL, 2)
                print(json.dumps(draw_expression(tree, text)), flush=True)
            os._exit(0)
        _, status = os.wait()
        if status:
            print("null", flush=True)


if __name__ == "__main__":
    main()
