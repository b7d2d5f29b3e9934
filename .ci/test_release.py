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

LIBRARY = """pub fn run() {
    let arguments: Vec<String> = std::env::args().collect();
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
"""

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

    def setUp(self) -> None:
        self.work = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.checkout, self.dist = self.work / "checkout", self.work / "dist"
        shutil.copytree(Path(__file__).parent, self.checkout / ".ci")
        self.environment = os.environ | {
            "CARGO_TARGET_DIR": str(self.work / "target"),
            "CARGO_TERM_COLOR": "never",
            "CONDA_PKGS_DIRS": str(self.work / "conda-packages"),
            "MAX_GLIBC": "",
            "RELEASE_TAG": "",
        }

    def write_crate(self, version: str) -> None:
        files = {
            "Cargo.toml": MANIFEST.format(version=version),
            "src/lib.rs": LIBRARY,
            "src/main.rs": "fn main() { rankfold::run() }\n",
            "CHANGELOG.md": f"# Changelog\n\n## rankfold {version}\n\nNews.\n",
            "README.md": "# The stand-in\n",
            "MAINTAINERS.md": "# Maintaining\n",
            "LICENSE": "MIT\n",
        }
        (self.checkout / "src").mkdir(exist_ok=True)
        for name, text in files.items():
            (self.checkout / name).write_text(text)
        # The project's own lock file fixes the versions of the two dependencies.
        shutil.copy(Path(__file__).parent.parent / "Cargo.lock", self.checkout)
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
    def test_a_candidate_compiles_once_and_installs(self) -> None:
        self.write_crate("0.2.0-rc.1")
        log = self.call(".ci/release", self.dist, RELEASE_TAG="v0.2.0-rc.1")
        self.assertEqual(log.count("Compiling rankfold"), 1, log)
        self.call(".ci/try-installs", self.dist, "tarball", "wheel", "conda")

        glibc = re.findall(r"glibc 2\.(\d+)", (self.dist / "NOTES.md").read_text())[0]
        machine = platform.machine()
        wheel = f"rankfold-0.2.0rc1-py3-none-manylinux_2_{glibc}_{machine}.whl"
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
        self.assertEqual(index["depends"], [f"__glibc >=2.{glibc}"])
        self.assertEqual(os.listdir(self.work / conda / "bin"), ["rankfold"])
        with zipfile.ZipFile(self.dist / wheel) as zipped:
            binary = zipped.read("rankfold-0.2.0rc1.data/scripts/rankfold")
        for prefix in (self.work / conda, self.work / tarball / "rankfold-0.2.0-rc.1"):
            self.assertTrue((prefix / "bin/rankfold").read_bytes() == binary, prefix)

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

    def test_a_binary_that_needs_a_later_glibc_is_refused(self) -> None:
        self.write_crate("0.2.0")
        log = self.call(".ci/release", self.dist, fails=True, MAX_GLIBC="2.5")
        self.assertIn("must run on 2.5", log)
        self.assertFalse(self.dist.exists())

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
