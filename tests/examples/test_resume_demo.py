from support.programs import run_example


def test_the_demo_resumes_the_same_stream():
    assert "Together they are the unbroken stream" in run_example("resume_demo")[-1]
