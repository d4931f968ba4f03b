"""Runs Python under caps on memory and processor time, which a busy machine does not make stricter."""

import os
import subprocess
import sys

MEGABYTES = 1_024
SECONDS = 15

# The data limit leaves out mapped libraries and reserved addresses, which vary from machine to machine.
_CAPS = f"""
import resource
resource.setrlimit(resource.RLIMIT_CPU, ({SECONDS}, {SECONDS}))
resource.setrlimit(resource.RLIMIT_DATA, ({MEGABYTES} << 20, {MEGABYTES} << 20))
"""
CORALBOT = "from coralbot.cli import main; main()"


def start(script, *arguments, **options):
    command = [sys.executable, "-c", _CAPS + script, *map(str, arguments)]
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(command, env=os.environ | one_thread, text=True, **options)


def run(script, *arguments, status=0):
    """What it printed, once it has ended by itself with that status."""
    process = start(script, *arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output, _ = process.communicate()
    assert process.returncode == status and "Traceback" not in output, output[-2_000:]
    return output


def refusal(*arguments):
    message = run(CORALBOT, *arguments, status=1)
    assert len(message) < 5_000
    return message
