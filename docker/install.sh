#!/bin/sh
# The steps of the Dockerfile, which a test also runs. Usage: install.sh STEP SOURCE PREFIX
set -eu
source=$2 prefix=$3
install="$prefix/bin/python -m pip install --no-cache-dir --quiet --constraint $source/constraints.txt"

case $1 in
serving)
    python3 -m venv "$prefix"
    # shellcheck disable=SC2086
    $install --requirement "$source/docker/serving.txt" ${SERVING_PACKAGES:-}
    $install --no-deps "$source"
    # Numba goes by each source file's time, of which an image keeps only whole seconds.
    find "$prefix"/lib/*/site-packages/recs_core -name '*.py' -exec touch -t 202001010000 {} +
    "$prefix/bin/python" -m compileall -q "$prefix"/lib/*/site-packages/recs_core
    ;;
pipeline)
    # By its name, so that pip adds what it needs and leaves its files as they are.
    "$prefix/bin/python" -c 'import importlib.metadata as m; m.version("recs-bench")'
    $install "recs-bench[${EXTRAS:-postgres,ranker,redis,s3}]"
    NUMBA_CACHE_DIR="$prefix/kernels" "$prefix/bin/python" -P -m pipelines.precompile
    ;;
esac
