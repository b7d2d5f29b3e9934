# Tells rattler-build how to make the conda package. .ci/packages.py sets the variables.
#
# The recipe copies finished files, so the package holds the tarball's binary. It has no Python
# module: conda places that only where it has installed a Python, which the command does not need.

package:
  name: rankfold
  version: ${{ version }}

source:
  path: ${{ files }}
  use_gitignore: false

build:
  number: 0
  string: "0"
  script: cp -R bin share "$PREFIX"
  # The binary links to system libraries alone, so it has no search path to rewrite.
  dynamic_linking:
    binary_relocation: false

requirements:
  run:
    - __glibc >=${{ glibc }}

about:
  summary: ${{ summary }}
  license: ${{ license }}
