# Sourced by the other scripts in .ci, which require Linux. Changes to the project's root, and
# creates the temporary directory $scratch, which is removed at exit.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1

# create_environment REQUIREMENT...: activate a new virtual environment with these packages.
create_environment() {
    local directory
    directory=$(mktemp -d -p "$scratch")
    python3 -m venv "$directory"
    # shellcheck disable=SC1091
    source "$directory/bin/activate"
    pip install --quiet --no-compile "$@"
}

# Build $sdist, then $wheel from it, so that a file missing from the sdist fails the build.
build_distributions() {
    python -m build --outdir "$scratch/dist" >"$scratch/build.log" 2>&1 ||
        { cat "$scratch/build.log"; return 1; }
    sdist=$(echo "$scratch"/dist/*.tar.gz)
    wheel=$(echo "$scratch"/dist/*.whl)
    export sdist wheel
}
