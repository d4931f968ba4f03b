import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Each prints what the shell offers after `coralbot evaluate-l`, or for zsh the function that it would ask.
SCRIPTS = {
    "bash": (
        'eval "$(coralbot completion bash)"; COMP_WORDS=(coralbot evaluate-l); COMP_CWORD=1; '
        '$(complete -p coralbot | cut -d" " -f5) coralbot; echo "${COMPREPLY[@]}"',
        "evaluate-labels",
    ),
    "zsh": (
        'autoload compinit; compinit -uD; eval "$(coralbot completion zsh)"; echo $_comps[coralbot]',
        "_coralbot_completion",
    ),
    "fish": ("coralbot completion fish | source; complete -C 'coralbot evaluate-l'", "evaluate-labels"),
}


@pytest.mark.parametrize("shell", SCRIPTS)
def test_a_real_shell_takes_the_script(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell} on the PATH")
    script, expected = SCRIPTS[shell]
    variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    result = subprocess.run([shell, "-c", script], env=variables, capture_output=True, text=True)
    assert result.stdout.split()[:1] == [expected], result.stderr
