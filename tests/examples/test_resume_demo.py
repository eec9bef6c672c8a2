import subprocess
import sys

from support.docs import ROOT


def test_the_demo_resumes_the_same_stream():
    demo = [sys.executable, ROOT / "examples" / "resume_demo.py"]
    done = subprocess.run(demo, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Together they are the unbroken stream" in done.stdout
