# shellcheck shell=bash
# Installs the peers outside the checkout.

BENCH_SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=deploy/packages.sh
. "$BENCH_SOURCE/../deploy/packages.sh"

BENCH_CACHE=$NIGHTDESK_CACHE/bench
PATH=$BENCH_CACHE/node/bin:$PATH

# A Python environment with LangGraph and DBOS.
need_python_peers() {
    need_packages python3-venv
    [ -x "$BENCH_CACHE/venv/bin/pip" ] || python3 -m venv "$BENCH_CACHE/venv"
    "$BENCH_CACHE/venv/bin/pip" install --quiet --disable-pip-version-check \
        --requirement "$BENCH_SOURCE/peers/requirements.txt"
}

# Restate's SDK needs a newer Node.js than Debian has.
need_node_22() {
    node --eval 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null && return
    local conda
    if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "Restate needs Node.js 22 or later; install that, or micromamba to fetch it" >&2
        return 1
    fi
    "$conda" create --yes --quiet --prefix "$BENCH_CACHE/node" --override-channels \
        --channel conda-forge nodejs=22 >/dev/null
    hash -r
}

# Restate's server, and the compiled service.
need_restate() {
    command -v npm >/dev/null || need_packages nodejs npm
    mkdir -p "$BENCH_CACHE/restate"
    cp "$BENCH_SOURCE"/peers/{package.json,tsconfig.json,restate.ts} "$BENCH_CACHE/restate"
    (
        cd "$BENCH_CACHE/restate" || exit
        npm install --silent --ignore-scripts --no-audit --no-fund
        npx tsc
        # The package's own command is a Node.js wrapper, whose memory would count against Restate.
        ln -sf node_modules/@restatedev/restate-server-linux-*/bin/restate-server restate-server
    )
}
