name: kind

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  e2e:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      KIND_IMAGE: kindest/node:v1.34.0
      VOLCANO_BIN: ${{ github.workspace }}/volcano-bin
      VOLCANO_CRDS: ${{ github.workspace }}/volcano/config/crd/volcano/bases
    steps:
      - uses: actions/checkout@v4
        with:
          path: superpod
      - uses: actions/checkout@v4
        with:
          repository: volcano-sh/volcano
          ref: v1.15.1
          path: volcano
          sparse-checkout: config/crd
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - uses: helm/kind-action@v1
        with:
          version: v0.30.0
          install_only: true
      - name: Take Volcano's programs from its images
        run: |
          mkdir "$VOLCANO_BIN"
          for name in vc-scheduler vc-controller-manager; do
            docker cp "$(docker create "volcanosh/$name:v1.15.1"):/$name" "$VOLCANO_BIN"
          done
      - name: Run the end-to-end tests
        working-directory: superpod
        run: |
          export PATH="$PATH:$(dirname "$MAMBA_EXE")"
          pip install nox
          nox -s e2e -- --backend kind
