"""Each example stops on two ranks, and goes on alone to the weights of an unbroken run."""

import re
import sys

import pytest
from support.docs import ROOT
from support.launching import loopback_variables, run_python, run_ranks
from support.programs import import_example

import feedline as fl

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback"),
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning"),
]


@pytest.mark.parametrize("name", ["train_lightning", "train_accelerate", "train_huggingface"])
def test_the_example_resumes(name, tmp_path, monkeypatch, capsys):
    def weights(folder, *text):
        monkeypatch.setattr(sys, "argv", [name, *text, f"--checkpoints={tmp_path / folder}"])
        import_example(name).main()
        return float(re.findall(r"step 20 weights ([\d.]+)", capsys.readouterr().out)[0])

    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = ROOT / "examples" / f"{name}.py", f"--checkpoints={tmp_path / 'broken'}", "--steps=6"
    if name == "train_lightning":  # It starts its second rank after the pipeline was built.
        run_python([*command, "--devices=2"], loopback_variables())
    else:
        run_ranks(2, *command)
    restored, restore = [], fl.Iterator.load_state_dict

    def note_restore(iterator, states, strict):
        restored.append(states[0]["delivered"])
        return restore(iterator, states, strict)

    monkeypatch.setattr(fl.Iterator, "load_state_dict", note_restore)
    unbroken = weights("unbroken")
    assert weights("broken") == pytest.approx(unbroken, abs=5e-4)
    assert restored == [4]  # Six steps of two batches, of which an epoch has eight.

    (tmp_path / "text").write_text("a line of text\n" * 24)
    assert weights("other", str(tmp_path / "text")) != pytest.approx(unbroken, abs=5e-4)
