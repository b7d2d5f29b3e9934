"""Tests .ci/release, .ci/try-installs and .ci/publish. Run it through .ci/run.

A release build of the crate is too long for every change, so the scripts are copied beside a
stand-in that compiles in seconds. The packagers and installers are real. The uploaders are fakes,
which like a registry refuse a version that they have; nothing is sent anywhere.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
import unittest
import zipfile
from pathlib import Path

MANIFEST = """[package]
name = "rankfold"
version = "{version}"
edition = "2024"
description = "A stand-in: for AMD's profiles"
license = "MIT"
readme = "README.md"

[features]
python = ["dep:pyo3"]

[dependencies]
itoa = "1"
pyo3 = {{ version = "0.29", features = ["abi3-py39"], optional = true }}

[profile.release]
strip = "debuginfo"
"""

LIBRARY = """pub fn run(arguments: Vec<String>) {
    if arguments[1] == "manuals" {
        for name in [
            "man/man1/rankfold.1",
            "bash-completion/completions/rankfold",
            "zsh/site-functions/_rankfold",
            "fish/vendor_completions.d/rankfold.fish",
        ] {
            let path = std::path::Path::new(&arguments[2]).join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, name).unwrap();
        }
    }
}

#[cfg(feature = "python")]
#[pyo3::pymodule]
mod _native {
    #[pyo3::pyfunction]
    fn run_command(words: Vec<String>) {
        crate::run(words)
    }
}
"""

PACKAGE = "from unittest.mock import MagicMock\nfrom . import _native\nopen = MagicMock()\n"

SEARCH_PATH = """fn main() {
    if cfg!(feature = "python") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,/build");
    }
}
"""

ROOT = Path(__file__).parent.parent

# Takes each upload once. The program named by DOWN cannot reach its registry.
UPLOADER = """#!/bin/sh
program=$(basename "$0")
held=$REGISTRIES/$program
[ "$program" != "$DOWN" ] || exit 1
case "$program $*" in
pip* | gh*) ;;
"cargo info"*) [ -e "$held" ] ;;
*--skip-existing*) [ -e "$held" ] || echo "$*" >"$held" ;;
*) [ ! -e "$held" ] && echo "$*" >"$held" ;;
esac
"""


class StandIn(unittest.TestCase):
    """A checkout with the real scripts and a tiny crate."""

    target: str

    @classmethod
    def setUpClass(cls) -> None:
        # Shared, so that pyo3 compiles once.
        cls.target = cls.enterClassContext(tempfile.TemporaryDirectory())

    def setUp(self) -> None:
        self.work = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.checkout, self.dist = self.work / "checkout", self.work / "dist"
        shutil.copytree(Path(__file__).parent, self.checkout / ".ci")
        self.environment = os.environ | {
            "CARGO_TARGET_DIR": self.target,
            "CARGO_TERM_COLOR": "never",
            "CONDA_PKGS_DIRS": str(self.work / "conda-packages"),
            "RELEASE_TAG": "",
        }

    def write_crate(self, version: str) -> None:
        # maturin decides what to build by all targets, so the real examples are declared too.
        examples = re.findall(r"^\[\[example]]\n(?:.+\n)+", (ROOT / "Cargo.toml").read_text(), re.M)
        files = {
            "Cargo.toml": "\n".join([MANIFEST.format(version=version), *examples]),
            "src/lib.rs": LIBRARY,
            "src/main.rs": "fn main() { rankfold::run(std::env::args().collect()) }\n",
            "src/python/rankfold/__init__.py": PACKAGE,
            "sql/tables.sql": "",
            "CHANGELOG.md": f"# Changelog\n\n## rankfold {version}\n\nNews.\n",
            "README.md": "# The stand-in\n",
            "MAINTAINERS.md": "# Maintaining\n",
            "LICENSE": "MIT\n",
        }
        # The project's own lock file fixes the versions of the two dependencies.
        real = ["Cargo.lock", "pyproject.toml", ".gitignore", "tests/python/native.rs"]
        real += [
            f"src/python/rankfold/{name}" for name in ("__main__.py", "_native.pyi", "py.typed")
        ]
        files |= {name: (ROOT / name).read_text() for name in real}
        for name, text in files.items():
            (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (self.checkout / name).write_text(text)
        self.call("cargo", "update", "--workspace")

    def call(self, *command: str | Path, fails: bool = False, **variables: str) -> str:
        done = subprocess.run(
            command,
            cwd=self.checkout,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.assertEqual(done.returncode != 0, fails, done.stdout)
        return done.stdout


class Release(StandIn):
    def test_a_candidate_installs_in_every_way(self) -> None:
        self.write_crate("0.2.0-rc.1")
        self.call("git", "init")
        self.call("git", "add", ".")
        self.call("git", "-c", "user.name=A", "-c", "user.email=a@example.org", "commit", "-m", "A")
        log = self.call(".ci/release", self.dist, RELEASE_TAG="v0.2.0-rc.1")
        self.assertEqual(log.count("Compiling rankfold"), 2, log)
        # The program and the module share their dependencies.
        self.assertLessEqual(log.count("Compiling itoa"), 1, log)
        self.assertEqual(self.call("git", "status", "--porcelain", "--ignored"), "")
        log = self.call(".ci/try-installs", self.dist)
        self.assertEqual(re.findall(r"(\w+): the module reads", log), ["wheel", "pip"])

        self.assertIn("glibc 2.28 or later", (self.dist / "NOTES.md").read_text())
        machine = platform.machine()
        wheel = f"rankfold-0.2.0rc1-cp39-abi3-manylinux_2_28_{machine}.whl"
        conda = "rankfold-0.2.0rc1-0.tar.bz2"
        tarball = f"rankfold-0.2.0-rc.1-linux-{machine}.tar.gz"
        self.assertCountEqual(
            (self.dist / "SHA256SUMS").read_text().split()[1::2],
            [wheel, conda, tarball, "rankfold-0.2.0-rc.1-docs.tar.gz"],
        )
        self.assertEqual(len({file.stat().st_mode for file in self.dist.iterdir()}), 1)
        for name in (conda, tarball):
            shutil.unpack_archive(self.dist / name, self.work / name)
        index = json.loads((self.work / conda / "info/index.json").read_text())
        self.assertEqual(index["depends"], ["__glibc >=2.28"])
        self.assertEqual(os.listdir(self.work / conda / "bin"), ["rankfold"])
        binary = (self.work / tarball / "rankfold-0.2.0-rc.1/bin/rankfold").read_bytes()
        self.assertTrue((self.work / conda / "bin/rankfold").read_bytes() == binary)
        with zipfile.ZipFile(self.dist / wheel) as zipped:
            code = [name for name in zipped.namelist() if zipped.read(name).startswith(b"\x7fELF")]
        self.assertEqual(code, ["rankfold/_native.abi3.so"])

    def test_a_release_replaces_the_one_before(self) -> None:
        self.dist.mkdir()
        (self.dist / "rankfold-notes.txt").touch()
        for version in ("0.2.0-beta.1", "0.2.0"):
            self.write_crate(version)
            self.call(".ci/release", self.dist)
        self.assertCountEqual(
            os.listdir(self.dist),
            (self.dist / "SHA256SUMS").read_text().split()[1::2]
            + ["SHA256SUMS", "NOTES.md", "rankfold-notes.txt"],
        )

    def refusal_after_editing(self, script: str, old: str, new: str) -> str:
        self.write_crate("0.2.0")
        file = self.checkout / ".ci" / script
        file.write_text(file.read_text().replace(old, new))
        log = self.call(".ci/release", self.dist, fails=True)
        self.assertFalse(self.dist.exists())
        return log

    def test_a_binary_that_needs_a_later_glibc_is_refused(self) -> None:
        log = self.refusal_after_editing("release", '"$oldest_glibc"', "2.5")
        self.assertRegex(log, "rankfold needs glibc 2.[0-9.]+, and must run on 2.5")

    def test_a_large_wheel_is_refused(self) -> None:
        log = self.refusal_after_editing("packages.py", "100_000_000", "1000")
        self.assertIn("and may have 1000", log)

    def test_a_module_with_a_search_path_is_refused(self) -> None:
        self.write_crate("0.2.0")
        (self.checkout / "build.rs").write_text(SEARCH_PATH)
        log = self.call(".ci/release", self.dist, fails=True)
        self.assertIn("_native.abi3.so looks for libraries in /build", log)

    def test_bad_names_are_refused_before_the_compile(self) -> None:
        for version, tag, message in [("0.2.0-1", "", "version"), ("0.2.0", "v0.3.0", "tag")]:
            self.write_crate(version)
            log = self.call(".ci/release", self.dist, fails=True, RELEASE_TAG=tag)
            self.assertRegex(log, f"the {message} .* is neither")
            self.assertNotIn("Compiling", log)


class Publish(StandIn):
    def setUp(self) -> None:
        super().setUp()
        # .ci/tools puts this folder first on the PATH.
        fakes = self.work / "tools/python/bin"
        self.registries = self.work / "registries"
        for folder in (fakes, self.registries, self.dist):
            folder.mkdir(parents=True)
        for program in ("pip", "gh", "twine", "anaconda", "cargo"):
            (fakes / program).write_text(UPLOADER)
        (fakes / "micromamba").write_text('#!/bin/sh\nmkdir "$RANKFOLD_TOOLS/uploader"\n')
        for fake in fakes.iterdir():
            fake.chmod(0o755)
        self.environment |= {
            "RANKFOLD_TOOLS": str(self.work / "tools"),
            "REGISTRIES": str(self.registries),
            "PYPI_API_TOKEN": "fake",
            "ANACONDA_API_TOKEN": "fake",
            "CARGO_REGISTRY_TOKEN": "fake",
        }

    def publish(self, tag: str, down: str = "") -> list[str]:
        self.call(".ci/publish", self.dist, fails=bool(down), RELEASE_TAG=tag, DOWN=down)
        return sorted(os.listdir(self.registries))

    def test_a_rerun_uploads_the_rest(self) -> None:
        self.assertEqual(self.publish("v0.2.0", down="anaconda"), ["twine"])
        self.assertEqual(self.publish("v0.2.0", down="cargo"), ["anaconda", "twine"])
        for _ in range(2):
            self.assertEqual(self.publish("v0.2.0"), ["anaconda", "cargo", "twine"])
        self.assertIn("--label main", (self.registries / "anaconda").read_text())

    def test_a_candidate_stays_out_of_the_main_label(self) -> None:
        self.publish("v0.2.0-rc.1")
        self.assertIn("--label prerelease", (self.registries / "anaconda").read_text())

    def test_a_rocm_tag_goes_to_no_registry(self) -> None:
        self.assertEqual(self.publish("rocm-7.1.0"), [])


if __name__ == "__main__":
    unittest.main()
