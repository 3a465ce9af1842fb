# shellcheck shell=bash
# Shared by the scripts that set a machine up.

# Where downloaded programs are kept.
NIGHTDESK_CACHE=${NIGHTDESK_CACHE:-${XDG_CACHE_HOME:-~/.cache}/nightdesk}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    local package missing=()
    for package in "$@"; do
        dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "Installing with apt: ${missing[*]}" >&2
    as_root apt-get -o DPkg::Lock::Timeout=600 update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 \
        install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}
