#!/usr/bin/env bash
# Run the container, reading and storage tests on the newest Python and libraries that install together.
# It needs micromamba. Set NEWEST_ENV to a directory to keep the environment between runs. Arguments replace the tests.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix=${NEWEST_ENV:-$scratch/env}

# torch comes from conda-forge, since pip would take a CUDA build of several GB.
[[ -x $prefix/bin/python ]] ||
    "${MAMBA:-micromamba}" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
        python pip pytorch-cpu
"$prefix/bin/python" -m pip install --quiet --root-user-action ignore --no-compile --upgrade --editable "$root" pytest anndata mudata pandas
"$prefix/bin/python" -m pip list --format freeze | grep -Ei '^(anndata|mudata|numpy|pandas|scikit-learn|torch|zarr)=='
"$prefix/bin/python" --version

cd "$root"
(($#)) || set -- tests/{io,pp,diagnostics,tl/test_runner.py,tl/test_predict.py}
OMP_NUM_THREADS=1 "$prefix/bin/python" -m pytest -q -p no:cacheprovider "$@"
