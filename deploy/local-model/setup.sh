# shellcheck shell=bash
# Fetches llama.cpp and a small model, once.

LOCAL_MODEL_SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=deploy/packages.sh
. "$LOCAL_MODEL_SOURCE/../packages.sh"

LOCAL_MODEL=HuggingFaceTB/SmolLM2-1.7B-Instruct
LOCAL_MODEL_CACHE=$NIGHTDESK_CACHE/local-model
LOCAL_MODEL_FILE=$LOCAL_MODEL_CACHE/${LOCAL_MODEL##*/}.gguf
LLAMA_BUILD=9222
# One of the user's own comes first.
PATH=$PATH:$LOCAL_MODEL_CACHE/llama/bin

conda_client() {
    command -v micromamba || command -v mamba || command -v conda
}

# The Debian packages that `need_local_model` would install.
need_model_packages() {
    [ -f "$LOCAL_MODEL_FILE" ] || need_packages python3-venv
    command -v llama-server >/dev/null || conda_client >/dev/null ||
        need_packages build-essential ca-certificates cmake git
}

need_llama_server() {
    command -v llama-server >/dev/null && return
    local conda target=$LOCAL_MODEL_CACHE/llama
    if conda=$(conda_client); then
        echo "Installing llama.cpp from conda-forge (1 GB) in $target" >&2
        "$conda" create --yes --quiet --prefix "$target" --override-channels --channel conda-forge \
            "llama.cpp=$LLAMA_BUILD=cpu*" >/dev/null
    else
        echo "Building llama.cpp from github.com/ggml-org/llama.cpp in $target; this takes some minutes" >&2
        [ -d "$target-source" ] ||
            git clone --quiet --depth 1 --branch "b$LLAMA_BUILD" https://github.com/ggml-org/llama.cpp "$target-source"
        cmake -S "$target-source" -B "$target" -DCMAKE_BUILD_TYPE=Release -DLLAMA_OPENSSL=OFF >/dev/null
        cmake --build "$target" --target llama-server --parallel "$(nproc)" >/dev/null
    fi
}

# A Python environment with the converter's libraries.
need_converter() {
    need_packages python3-venv
    python3 -m venv "$LOCAL_MODEL_CACHE/venv"
    "$LOCAL_MODEL_CACHE/venv/bin/pip" install --quiet --disable-pip-version-check \
        --requirement "$LOCAL_MODEL_SOURCE/requirements.txt"
}

need_local_model() {
    mkdir -p "$LOCAL_MODEL_CACHE"
    need_model_packages
    need_llama_server
    [ -f "$LOCAL_MODEL_FILE" ] && return
    echo "Downloading $LOCAL_MODEL (3.4 GB, Apache-2.0) from Hugging Face, and three libraries from PyPI" \
        "that make it a file of 1.8 GB in $LOCAL_MODEL_CACHE" >&2
    need_converter
    "$LOCAL_MODEL_CACHE/venv/bin/python" "$LOCAL_MODEL_SOURCE/to_gguf.py" "$LOCAL_MODEL" "$LOCAL_MODEL_FILE.part"
    mv "$LOCAL_MODEL_FILE.part" "$LOCAL_MODEL_FILE"
}
