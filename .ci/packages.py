"""Compiles the crate and packs it as a tarball, a wheel and a conda package. Use .ci/release.

maturin writes the wheel and rattler-build the conda package; this file gathers what they hold.

The crate is compiled twice over the same dependencies: as a program, for the tarball and the conda
package, which need no Python; and as a Python module, for the wheel. The program comes first,
since it writes the manuals that all three hold.
"""

import argparse
import hashlib
import json
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

from docs_site import write_site
from rattler_build import Stage0Recipe, VariantConfig

ROOT = Path(__file__).resolve().parent.parent
CRATE = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
VERSION: str = CRATE["version"]
MACHINE = platform.machine()
# maturin packs a folder of this name beside the module.
WHEEL_DATA = ROOT / "rankfold._native.data"
# PyPI takes no larger file.
MAX_WHEEL_BYTES = 100_000_000
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|pthread|rt|util|gcc_s)\.so\.\d|ld-linux.*")
WRAPPERS = ["rocpd2csv", "rocpd2otf2", "rocpd2pftrace", "rocpd2summary"]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def files_under(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def check_names(tag: str) -> None:
    # Other suffixes are invalid in a wheel, or like -1 would there sort after the release.
    if not re.fullmatch(r"\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?", VERSION):
        raise SystemExit(f"the version {VERSION} is neither X.Y.Z nor X.Y.Z-(alpha|beta|rc).N")
    if tag not in ("", f"v{VERSION}") and not re.fullmatch(r"rocm-\d+\.\d+\.\d+", tag):
        raise SystemExit(f"the tag {tag} is neither v{VERSION} nor rocm-X.Y.Z")


def release_notes() -> str:
    changelog = (ROOT / "CHANGELOG.md").read_text()
    section = re.search(
        rf"^## rankfold {re.escape(VERSION)}\n(.*?)(?=^## |\Z)", changelog, re.S | re.M
    )
    if not section:
        raise SystemExit(f"CHANGELOG.md has no section for {VERSION}")
    return section[1].strip()


def check_portable(file: Path, glibc: str) -> None:
    """Refuses a program or module that would not load on a plain system with that glibc."""
    headers = output_of("objdump", "--private-headers", file)
    for version in re.findall(r"\bGLIBC_(\S+)", headers):
        # A version without a number, such as ABI_DT_RELR, is recent.
        minor = re.match(r"2\.(\d+)", version)
        if not minor or int(minor[1]) > int(glibc.split(".")[1]):
            raise SystemExit(f"{file.name} needs glibc {version}, and must run on {glibc}")
    if path := re.search(r"^\s*R(?:UN)?PATH\s+(.*)", headers, re.M):
        raise SystemExit(f"{file.name} looks for libraries in {path[1]}")
    for library in re.findall(r"^\s*NEEDED\s+(\S+)", headers, re.M):
        if not SYSTEM_LIBRARY.fullmatch(library):
            raise SystemExit(f"{file.name} needs {library}, which a system may lack")


def check_wheel(wheel: Path, work: Path, glibc: str) -> None:
    size = wheel.stat().st_size
    if size > MAX_WHEEL_BYTES:
        raise SystemExit(f"the wheel has {size} bytes, and may have {MAX_WHEEL_BYTES}")
    with zipfile.ZipFile(wheel) as archive:
        check_portable(Path(archive.extract("rankfold/_native.abi3.so", work / "module")), glibc)


def third_party_licences() -> str:
    """The licence files of every crate in the build. A shared text is given once."""
    target = f"{MACHINE}-unknown-linux-gnu"
    options = ["--locked", "--all-features", "--format-version=1", "--filter-platform", target]
    metadata = json.loads(output_of("cargo", "metadata", *options))
    users: dict[str, list[str]] = {}
    for crate in (crate for crate in metadata["packages"] if crate["source"]):
        texts = [
            file.read_text(errors="replace")
            for file in sorted(Path(crate["manifest_path"]).parent.iterdir())
            if file.is_file() and re.match("licen[cs]e|copying|notice", file.name, re.I)
        ]
        label = f"{crate['name']} {crate['version']} ({crate['license']})"
        for text in texts or ["These crates name their licence but carry no file for it."]:
            users.setdefault(text, []).append(label)
    return "".join("\n".join(["=" * 80, *crates, "", text, ""]) for text, crates in users.items())


def compile_binary(binary: Path) -> None:
    options = ["--release", "--locked", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, output_of("cargo", "build", *options).splitlines())
    (built,) = (message["executable"] for message in messages if message.get("executable"))
    binary.parent.mkdir(parents=True)
    output_of("strip", "-o", binary, built)


def fill_share(share: Path, binary: Path) -> None:
    """What all three packages hold beside the code."""
    docs = share / "doc/rankfold"
    docs.mkdir(parents=True)
    output_of(binary, "manuals", share)
    for name in ("LICENSE", "README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / name, docs)
    (docs / "THIRD-PARTY-LICENSES.txt").write_text(third_party_licences())


def write_archive(path: Path, top: str, folder: Path) -> Path:
    def unowned(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tarfile.open(path, "w:gz") as archive:
        for file in files_under(folder):
            archive.add(folder / file, Path(top, file), filter=unowned)
    return path


def build_wheel(work: Path, prefix: Path, glibc: str) -> Path:
    shutil.rmtree(WHEEL_DATA, ignore_errors=True)
    try:
        shutil.copytree(prefix / "share", WHEEL_DATA / "data/share")
        # maturin's audit would only repeat check_wheel.
        options = ["--auditwheel=skip", f"--compatibility=manylinux_{glibc.replace('.', '_')}"]
        output_of("maturin", "build", "--out", work / "wheel", *options)
    finally:
        shutil.rmtree(WHEEL_DATA, ignore_errors=True)
    (wheel,) = (work / "wheel").glob("*.whl")
    check_wheel(wheel, work, glibc)
    return wheel


def build_conda_package(work: Path, prefix: Path, version: str, glibc: str) -> Path:
    variables = {
        "version": version,
        "files": str(prefix),
        "glibc": glibc,
        "summary": CRATE["description"],
        "license": CRATE["license"],
    }
    (result,) = Stage0Recipe.from_file(ROOT / ".ci/conda/recipe.yaml").run_build(
        VariantConfig({name: [value] for name, value in variables.items()}),
        output_dir=work / "conda",
        channels=[],
        package_format="tar.bz2",
        no_include_recipe=True,
    )
    return result.packages[0]


def build_tarball(work: Path, prefix: Path) -> Path:
    # Only the tarball has the links, which in a shared environment would hide AMD's own wrappers.
    linked = shutil.copytree(prefix, work / "linked")
    for wrapper in WRAPPERS:
        (linked / "bin" / wrapper).symlink_to("rankfold")
    name = f"rankfold-{VERSION}"
    return write_archive(work / f"{name}-linux-{MACHINE}.tar.gz", name, linked)


def build_docs(work: Path) -> Path:
    write_site(ROOT, work / "site")
    name = f"rankfold-{VERSION}-docs"
    return write_archive(work / f"{name}.tar.gz", name, work / "site")


def deliver(out: Path, packages: list[Path]) -> None:
    """Replaces the packages of an earlier release, which .ci/publish would upload with these."""
    out.mkdir(parents=True, exist_ok=True)
    sums = out / "SHA256SUMS"
    earlier = sums.read_text().split() if sums.exists() else []
    for file in out.glob("rankfold-*"):
        if file.name in earlier:
            file.unlink()
    lines = []
    for package in sorted(packages, key=lambda package: package.name):
        shutil.copyfile(package, out / package.name)  # Not its mode: rattler-build's is private.
        lines.append(f"{hashlib.sha256(package.read_bytes()).hexdigest()}  {package.name}\n")
    sums.write_text("".join(lines))


def release(out: Path, work: Path, tag: str, glibc: str) -> None:
    # What can fail without the binary does so before the long compile.
    check_names(tag)
    notes = release_notes()
    docs = build_docs(work)

    prefix = work / "prefix"
    binary = prefix / "bin/rankfold"
    compile_binary(binary)
    check_portable(binary, glibc)
    fill_share(prefix / "share", binary)
    wheel = build_wheel(work, prefix, glibc)
    # conda allows no hyphen in a version either, and sorts the wheel's 0.2.0rc1 before 0.2.0.
    conda_package = build_conda_package(work, prefix, wheel.name.split("-")[1], glibc)
    deliver(out, [wheel, conda_package, build_tarball(work, prefix), docs])
    floor = f"These packages run on Linux {MACHINE} with glibc {glibc} or later."
    (out / "NOTES.md").write_text(f"{notes}\n\n{floor}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tag", default="")
    parser.add_argument("--glibc", required=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        release(args.out, Path(work), args.tag, args.glibc)


if __name__ == "__main__":
    main()
