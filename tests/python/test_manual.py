"""The README and the manual: their Python and C blocks run, and what they name is real.

bindings/julia/test/manual.jl runs the Julia blocks.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import frit

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(frit._core.__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
RECIPE = ROOT / "CONTRIBUTING.md"  # its C blocks are quotations of the source
MANUAL = [page for page in PAGES if page != RECIPE]


def page_name(page: Path) -> str:
    return str(page.relative_to(ROOT))


def blocks(page: Path, language: str) -> list[str]:
    fenced = re.compile(rf"^( *)```{language}\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
    found = fenced.findall(page.read_text())
    return [re.sub(f"(?m)^{indent}", "", block) for indent, block in found]


def prose(page: Path) -> str:
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def c_programs(page: Path) -> list[str]:
    """A block with an #include starts a program, and any other continues the last."""
    programs = []
    for block in blocks(page, "c"):
        if "#include" in block:
            programs.append("")
        programs[-1] += block
    return programs


def run(folder: Path, *command: Path | str) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}\n{result.stderr}"


def libraries_of(program: str) -> list[str]:
    """Those that the page's Python has exported, for their headers; or else frit."""
    exported = [f"./{name}.so" for name in re.findall(r'#include "(\w+)\.h"', program)]
    return exported or [f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lfrit", "-lm"]


def test_the_manual_has_blocks() -> None:
    assert blocks(ROOT / "docs" / "python.md", "python") and c_programs(ROOT / "docs" / "api.md")


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_no_block_escapes_by_its_label(page: Path) -> None:
    labels = re.findall(r"^ *```(.*)", page.read_text(), re.MULTILINE)[::2]
    assert set(labels) <= {"python", "c", "julia", "elixir", "sh", "text"}


@pytest.mark.parametrize(
    "page", [page for page in MANUAL if blocks(page, "python") or blocks(page, "c")], ids=page_name
)
def test_blocks_run(page: Path, tmp_path: Path) -> None:
    if script := "\n".join(blocks(page, "python")):
        (tmp_path / "page.py").write_text(script)
        run(tmp_path, sys.executable, "page.py")
    for number, program in enumerate(c_programs(page)):
        name = f"program_{number}"
        (tmp_path / f"{name}.c").write_text(program)
        # A static function that nothing calls is an error too, so each block does run.
        strict = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        run(tmp_path, "cc", *strict, f"{name}.c", *libraries_of(program), "-o", name)
        run(tmp_path, f"./{name}")


def test_the_readme_quotes_the_quickstart() -> None:
    assert blocks(ROOT / "README.md", "c") == [(ROOT / "examples" / "quickstart.c").read_text()]


def test_the_recipe_quotes_the_source() -> None:
    """Each block is in a file that its section names."""
    sections = re.split(r"^#+ ", RECIPE.read_text(), flags=re.MULTILINE)
    for block in blocks(RECIPE, "c"):
        (section,) = (each for each in sections if block.splitlines()[0] in each)
        files = re.findall(r"`((?:src|tests)/[\w/]+\.\w+)`", section)
        source = "".join((ROOT / file).read_text() for file in files)
        assert " ".join(block.split()) in " ".join(source.split()), block


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page: Path) -> list[tuple[Path, str]]:
    found = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page: Path) -> None:
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page() -> None:
    readme = prose(ROOT / "README.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"[{page.name}]" not in readme] == []


def test_the_architecture_leads_to_every_internal_page() -> None:
    linked = {target for target, _ in links(ROOT / "docs" / "architecture.md")}
    assert set(ROOT.glob("docs/internals/*.md")) - linked == set()


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_source_paths_exist(page: Path) -> None:
    """A path starts at the root. The bare name of a source file may be anywhere under it."""
    folders = "bench|bindings|cmake|docs|examples|include|scripts|src|tests|tools|\\.ci"
    text = page.read_text()
    paths = re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/*.-]*[\w/*]", text)
    assert [path for path in paths if not any(ROOT.glob(path.rstrip("/")))] == []

    users = {"model.h", "step.py"}  # the reader's own
    names = set(re.findall(r"`([\w/]+\.(?:[ch]|def|jl|pyi?))`", prose(page))) - users
    found = {
        name for name in names for top in folders.split("|") if any(ROOT.glob(f"{top}/**/{name}"))
    }
    assert names - found - set(paths) == set()


def test_c_names_are_in_the_headers() -> None:
    headers = "".join(header.read_text() for header in ROOT.glob("include/frit/*.h"))
    manual = "".join(page.read_text() for page in MANUAL)
    name = re.compile(r"\bfrit_\w*[a-z0-9]\b")
    assert set(name.findall(manual)) - set(name.findall(headers)) == {"frit_bench", "frit_device"}
