import os
import subprocess
import sys

from ascend_runtime.plan import Plan
from ascend_runtime.startup import command_environment


def test_the_hook_runs_the_sitecustomize_that_it_hides_and_loads_no_torch(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("THEIRS = 'ran'\n")
    env = command_environment(Plan(), tmp_path, {**os.environ, "PYTHONPATH": str(tmp_path)})
    script = """if True:
        import sys, sitecustomize
        print(sitecustomize.THEIRS, "ascend_runtime" in sys.modules, "torch" in sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("ran True False\n", "")


def test_without_a_plan_the_plugin_does_nothing():
    script = """if True:
        import sys, threading
        from ascend_runtime.plugin import register
        finders = list(sys.meta_path)
        register()
        assert (sys.meta_path, threading.active_count(), "torch" in sys.modules) == (finders, 1, False)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
