import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import needs

from samefold.catalog import MODELS
from samefold.experiments.cli.main import program

ROOT = Path(__file__).parents[1]
PACKAGES = {
    "core": "samefold",
    **{own: f"samefold.{own}" for own in ("native", "adapters", "experiments")},
}
LIBRARIES = ("pgmpy", "pomegranate", "pymc", "pyagrum", "sklearn", "torch", "botorch", "nutpie")
BARRED = {
    "core": ("samefold.native", "samefold.adapters", "samefold.experiments", "numba", *LIBRARIES),
    "native": (
        "samefold.adapters",
        "samefold.experiments",
        "networkx",
        "scipy.stats",
        "scipy.optimize",
        *LIBRARIES,
    ),
    "adapters": ("samefold.native", "samefold.experiments", "numba"),
    **dict.fromkeys(
        ["experiments/checks/referee.py", "experiments/checks/gaussian_referee.py"],
        ("numpy", "samefold.native", "samefold.adapters", "samefold.data"),
    ),
}
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", BARRED)
def test_imports_follow_the_layers(folder):
    paths = [ROOT / folder] if folder.endswith(".py") else list((ROOT / folder).rglob("*.py"))
    found = {
        (path.name, name)
        for path in paths
        for name in imports(path)
        if name.startswith(BARRED[folder]) and path.name != "__main__.py"
    }
    assert paths
    assert not found


def test_help_and_import_load_nothing_heavy():
    script = (
        "import sys, samefold\nfrom samefold.experiments.cli.main import main\n"
        "try: main(['--help'])\nexcept SystemExit: pass\n"
        f"assert not {{'numba', 'numpy', 'pandas', *{LIBRARIES}}} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "compare" in done.stdout


def test_every_command_has_an_example():
    commands = [*program().commands.values(), *program().commands["study"].commands.values()]
    assert [command.help for command in commands if "  samefold " not in command.help] == []


def test_the_reference_names_every_model():
    text = (ROOT / "docs" / "models.md").read_text()
    assert [name for name in MODELS if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
@needs("pgmpy", "sklearn", "arviz", "tune")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_python_examples_run(page, tmp_path):
    """A block that starts with a file name in a comment is written to that file instead."""
    script = []
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        if named := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / named[1]).write_text(block)
        else:
            script.append(block)
    (tmp_path / "example.py").write_text("\n".join(script))
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_source_files_exist(page):
    named = re.findall(r"`((?:core|native|adapters|experiments|tests)/[\w/.]*)`", page.read_text())
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_tests_mirror_the_source_folders():
    folders = {path.parent.relative_to(ROOT / "tests") for path in ROOT.glob("tests/**/test_*.py")}
    assert [folder for folder in folders if not (ROOT / folder).is_dir()] == []


def test_no_private_name_is_imported_from_a_library():
    private = [
        (path.name, name)
        for folder in PACKAGES
        for path in (ROOT / folder).rglob("*.py")
        for name in imports(path)
        if not name.startswith("samefold.") and re.search(r"\._[a-z]|^pandas\.(io|core)\.", name)
    ]
    assert private == []
