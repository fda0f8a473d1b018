# Builds every wheel, and for a version tag uploads them to PyPI as a trusted publisher.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: x86_64, os: ubuntu-24.04, package: . }
          - { name: aarch64, os: ubuntu-24.04-arm, package: . }
          - { name: cuda12, os: ubuntu-24.04, package: packaging/cuda12 }
          - { name: cuda13, os: ubuntu-24.04, package: packaging/cuda13 }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx run cibuildwheel==4.4.0 --output-dir dist ${{ matrix.package }}
      - if: matrix.name == 'x86_64'
        run: pipx run build --sdist
      - name: Check PyPI's limit
        run: test -z "$(find dist -size +100000000c)"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist

  publish:
    if: github.ref_type == 'tag'
    needs: wheels
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
