"""The package as users get it: built into a wheel, installed outside the checkout, and used as the docs say."""

import re
import site
import subprocess
import sys
import sysconfig
import venv

from tests.study_folder import CHECKOUT, StudyFolder

OWN_RULE = """cat >> Snakefile <<'END'
rule mine:
    input: "results/tumours/decomposition.csv"
    output: "rows.txt"
    run: print(len(open(input[0]).readlines()), file=open(output[0], "w"))
END
snakemake rows.txt"""


def install(folder):
    """A new environment that borrows this one's libraries, but not its editable bvcore."""
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, CHECKOUT], check=True)
    subprocess.run([*pip, "--python", folder, "install", "--no-deps", *folder.glob("*.whl")], check=True)
    libraries = folder / sysconfig.get_path("purelib", "venv", {"base": "."})
    (libraries / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    (folder / "bin/snakemake").write_text(f'#!/bin/sh\nexec {folder}/bin/python -m snakemake "$@"\n')
    (folder / "bin/snakemake").chmod(0o755)


def test_the_guide_to_your_own_network_and_data(tmp_path):
    install(tmp_path / "environment")
    home = StudyFolder(tmp_path / "home")
    home.env |= {"PATH": f"{tmp_path}/environment/bin:/usr/bin:/bin", "PYTHONPATH": ""}
    assert str(tmp_path) in home.call("python", "-c", "import bvcore; print(bvcore.snakefile())")

    script = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (CHECKOUT / "docs/own-work.md").read_text(), re.DOTALL):
        script.append(code if language == "sh" else f"cat > {code.split()[1]} <<'END'\n{code}END")
    script.insert(1, "snakemake --dry-run")  # of the study that init wrote
    output = home.call("sh", "-ec", "\n".join([*script, "python explore.py", OWN_RULE]))

    assert "config/config.yaml: my_experiment" in output
    assert "12 models fused" in output
    assert "Decomposition(loss='kl_jackknife'" in output
    for path in ("figures/tumours.png", "figures/tumours-weight_decay.png", "report.html"):
        assert home.has(f"my-study/results/{path}")
    table = home.table("my-study/results/tumours/decomposition.csv")
    assert set(table["weight_decay"]) == {0.01, 1}
    assert table["test_error"].max() < 0.1
    assert int((home.path / "my-study/rows.txt").read_text()) == 1 + len(table)
    assert "exists already" in home.call("bvcore", "init", "my-study", fails=True)
