"""Packs a built binary as a tarball, a wheel and a conda package. Run it through .ci/release."""

import argparse
import base64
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

ROOT = Path(__file__).resolve().parent.parent
CRATE = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
VERSION: str = CRATE["version"]
MACHINE = platform.machine()
WRAPPERS = ["rocpd2csv", "rocpd2otf2", "rocpd2pftrace", "rocpd2summary"]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def files_under(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def write_notes(out: Path, tag: str) -> None:
    if tag not in ("", f"v{VERSION}") and not re.fullmatch(r"rocm-\d+\.\d+\.\d+", tag):
        raise SystemExit(f"the tag {tag} is neither v{VERSION} nor rocm-X.Y.Z")
    changelog = (ROOT / "CHANGELOG.md").read_text()
    section = re.search(rf"^## rankfold {re.escape(VERSION)}\n(.*?)(?=^## |\Z)", changelog, re.S | re.M)
    if not section:
        raise SystemExit(f"CHANGELOG.md has no section for {VERSION}")
    (out / "NOTES.md").write_text(section[1].strip() + "\n")


def oldest_glibc(binary: Path, allowed: str) -> str:
    needed = max(map(int, re.findall(r"GLIBC_2\.(\d+)", output_of("objdump", "-T", binary))))
    if allowed and needed > int(allowed.split(".")[1]):
        raise SystemExit(f"the binary needs glibc 2.{needed}, and must run on {allowed}")
    return f"2.{needed}"


def third_party_licences() -> str:
    """The licence files of every crate in the build. Crates that share a text are listed together."""
    target = f"{MACHINE}-unknown-linux-gnu"
    metadata = json.loads(output_of("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", target))
    users: dict[str, list[str]] = {}
    for crate in (crate for crate in metadata["packages"] if crate["source"]):
        files = Path(crate["manifest_path"]).parent.iterdir()
        files = (file for file in files if file.is_file() and re.match("licen[cs]e|copying|notice", file.name, re.I))
        texts = [file.read_text(errors="replace") for file in sorted(files)]
        for text in texts or ["These crates name their licence but carry no file for it."]:
            users.setdefault(text, []).append(f"{crate['name']} {crate['version']} ({crate['license']})")
    return "".join("\n".join(["=" * 80, *crates, "", text, ""]) for text, crates in users.items())


def fill_prefix(prefix: Path, binary: Path) -> None:
    """What all three packages hold."""
    docs = prefix / "share/doc/rankfold"
    docs.mkdir(parents=True)
    (prefix / "bin").mkdir()
    output_of("strip", "-o", prefix / "bin/rankfold", binary)
    output_of(binary, "manuals", prefix / "share")
    for name in ("LICENSE", "README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / name, docs)
    (docs / "THIRD-PARTY-LICENSES.txt").write_text(third_party_licences())


def write_archive(path: Path, folders: dict[str, Path]) -> None:
    def unowned(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tarfile.open(path, "w:gz") if path.suffix == ".gz" else tarfile.open(path, "w:bz2") as archive:
        for name, folder in folders.items():
            for file in files_under(folder):
                archive.add(folder / file, Path(name, file), filter=unowned)


def write_wheel(out: Path, prefix: Path, glibc: str) -> None:
    name, tag = f"rankfold-{VERSION}", f"py3-none-manylinux_{glibc.replace('.', '_')}_{MACHINE}"
    contents = {f"{name}.data/scripts/rankfold": (prefix / "bin/rankfold").read_bytes()}
    for file in files_under(prefix / "share"):
        contents[f"{name}.data/data/share/{file}"] = (prefix / "share" / file).read_bytes()
    fields = f"Name: rankfold\nVersion: {VERSION}\nSummary: {CRATE['description']}\nLicense: {CRATE['license']}"
    readme = f"Description-Content-Type: text/markdown\n\n{(ROOT / 'README.md').read_text()}"
    contents[f"{name}.dist-info/METADATA"] = f"Metadata-Version: 2.1\n{fields}\n{readme}".encode()
    contents[f"{name}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    record = [
        f"{path},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}\n"
        for path, data in contents.items()
    ]
    contents[f"{name}.dist-info/RECORD"] = "".join([*record, f"{name}.dist-info/RECORD,,\n"]).encode()
    with zipfile.ZipFile(out / f"{name}-{tag}.whl", "w") as wheel:
        for path, data in contents.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if "/scripts/" in path else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)


def write_conda_package(out: Path, prefix: Path, info: Path, glibc: str) -> None:
    paths = [
        {
            "_path": str(file),
            "path_type": "hardlink",
            "sha256": hashlib.sha256(data).hexdigest(),
            "size_in_bytes": len(data),
        }
        for file in files_under(prefix)
        for data in [(prefix / file).read_bytes()]
    ]
    index = {
        "name": "rankfold",
        "version": VERSION,
        "build": "0",
        "build_number": 0,
        "license": CRATE["license"],
        "subdir": "linux-64" if MACHINE == "x86_64" else f"linux-{MACHINE}",
        "depends": [f"__glibc >={glibc}"],
    }
    info.mkdir()
    (info / "index.json").write_text(json.dumps(index))
    (info / "about.json").write_text(json.dumps({"summary": CRATE["description"], "license": CRATE["license"]}))
    (info / "paths.json").write_text(json.dumps({"paths": paths, "paths_version": 1}))
    (info / "files").write_text("".join(f"{file}\n" for file in files_under(prefix)))
    write_archive(out / f"rankfold-{VERSION}-0.tar.bz2", {"info": info, "": prefix})


def build(out: Path, binary: Path, max_glibc: str) -> None:
    glibc = oldest_glibc(binary, max_glibc)
    with tempfile.TemporaryDirectory() as work:
        prefix, site = Path(work, "prefix"), Path(work, "site")
        fill_prefix(prefix, binary)
        write_wheel(out, prefix, glibc)
        write_conda_package(out, prefix, Path(work, "info"), glibc)
        # Only the tarball has the links, which in a shared environment would hide AMD's own wrappers.
        for wrapper in WRAPPERS:
            (prefix / "bin" / wrapper).symlink_to("rankfold")
        write_archive(out / f"rankfold-{VERSION}-linux-{MACHINE}.tar.gz", {f"rankfold-{VERSION}": prefix})
        write_site(ROOT, site)
        write_archive(out / f"rankfold-{VERSION}-docs.tar.gz", {f"rankfold-{VERSION}-docs": site})
    packages = sorted(out.glob(f"rankfold-{VERSION}-*"))
    sums = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in packages]
    (out / "SHA256SUMS").write_text("".join(sums))
    with (out / "NOTES.md").open("a") as notes:
        notes.write(f"\nThese packages run on Linux {MACHINE} with glibc {glibc} or later.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["notes", "build"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--tag", default="")
    parser.add_argument("--binary", type=Path)
    parser.add_argument("--max-glibc", default="")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    if args.step == "notes":
        write_notes(args.out, args.tag)
    else:
        build(args.out, args.binary, args.max_glibc)


if __name__ == "__main__":
    main()
