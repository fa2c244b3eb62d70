#!/bin/sh
# Installs Debian packages, and says why. Usage: install.sh REASON PACKAGE...
set -eu
reason=$1
shift
if ! command -v apt-get >/dev/null; then
    echo "$reason. Install your system's counterpart of Debian's $*, and try again." >&2
    exit 1
fi
echo "$reason: installing $*."
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
$as_root apt-get update -qq
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
