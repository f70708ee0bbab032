# shellcheck shell=bash
# Sourced: installs MinIO and the Python readers under $ACCEPTANCE_HOME, once, and sets $ACCEPTANCE_PYTHON.
# MinIO comes from conda-forge through micromamba; without micromamba, ./install prints what to do instead.
export ACCEPTANCE_HOME=${ACCEPTANCE_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/s3-acceptance}
export PYTHONDONTWRITEBYTECODE=1 AWS_EC2_METADATA_DISABLED=true
kit=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export PYTHONPATH=$kit
"$kit/install" conda minio minio-server=2025.01.20.14.49.07 >/dev/null || return
ACCEPTANCE_PYTHON=$("$kit/install" venv readers "$kit/requirements/readers.txt")/python || return
export ACCEPTANCE_PYTHON
