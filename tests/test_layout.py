import re

from tests.study_folder import CHECKOUT

# The store comes before training, which writes into it.
ORDER = [
    "study",
    "data",
    "networks",
    "store",
    "training",
    "decomposition",
    "theory",
    "tables",
    "figures",
    "report",
    "run",
]


def test_packages_import_only_from_those_before_them():
    for place, package in enumerate(ORDER):
        code = "".join(path.read_text(encoding="utf-8") for path in (CHECKOUT / "bvcore" / package).rglob("*.py"))
        assert code
        assert set(re.findall(r"from bvcore(?:\.| import )(\w+)", code)).isdisjoint(ORDER[place + 1 :]), package
        assert not re.search(r"(import|from) snakemake", code)


def test_links_in_the_docs_lead_somewhere():
    for page in (*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")):
        for link in re.findall(r'(?:\]\(|src=")([^)"]+)', page.read_text(encoding="utf-8")):
            target, _, anchor = link.partition("#")
            path = page.parent / (target or page.name)
            assert path.exists(), f"{page.name}: {link}"
            if anchor:
                assert f"# {anchor.replace('-', ' ')}\n" in path.read_text(encoding="utf-8").lower(), link
