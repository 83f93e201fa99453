"""Checks that includes are written from src/, and run only down the order of folders in meson.build."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"')


def folder_order(root: Path) -> list[str]:
    listing = re.search(r"^folders = \[(.*?)\]", (root / "meson.build").read_text(), re.MULTILINE | re.DOTALL)
    if not listing:
        sys.exit("meson.build has no list named 'folders'")
    return re.findall(r"'(\w+)'", listing[1])


def fault(order: list[str], folder: str, included: str) -> str | None:
    target = included.partition("/")[0]
    if target not in order or ".." in included.split("/"):
        return f'write "{included}" as a path from src/'
    if order.index(target) > order.index(folder):
        return f"{folder}/ may not include from {target}/, which comes after it"
    return None


def faults(root: Path) -> Iterator[str]:
    order = folder_order(root)
    for path in sorted((root / "src").rglob("*.[chS]")):
        name = path.relative_to(root)
        folder = name.parts[1]
        if folder not in order:
            yield f"{name}: its folder is not among the folders in meson.build"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            if include and (found := fault(order, folder, include[1])):
                yield f"{name}:{number}: {found}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]) if sys.argv[1:] else ROOT)) or 0)
