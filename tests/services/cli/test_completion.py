import os
import subprocess
from pathlib import Path

import pytest

from support.thrice_fixtures import THRICE

# What bash does on Tab: it calls the function that was registered for the command.
TAB = """
eval "$(thrice --show-completion)"
read -r -a registered <<< "$(complete -p thrice)"
COMP_WORDS=(thrice "$@") COMP_CWORD=$#
"${registered[-2]}" thrice
echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ru", "run runs"), ("audit ve", "verify"), ("run --att", "--attempts"), ("run --tools sa", "sandbox")],
)
def test_bash_completes_commands_options_and_values(typed, offered, tmp_path):
    env = os.environ | {"PATH": f"{Path(THRICE).parent}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}
    shown = subprocess.check_output(["bash", "-c", TAB, "bash", *typed.split()], cwd=tmp_path, env=env, text=True)
    assert shown.strip() == offered
