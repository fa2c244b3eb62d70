name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95"
          manylinux: auto
          args: --release --out dist
      - name: Install the wheel, and run a campaign with it
        shell: bash
        run: |
          pip install dist/*.whl
          python -c "import bitstorm; print(bitstorm.run('models/lenet5.onnx', 'models/digits-images.idx.gz', limit=5, count=100))"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.system }}
          path: dist
