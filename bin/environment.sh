# Sourced by the scripts in this folder, once they have set $root. Sets $python and defines use_environment.

python=$root/.venv/bin/python
export PYTHONPATH="$root${PYTHONPATH:+:$PYTHONPATH}"

# use_environment GROUP...: see that .venv holds each group: "core", or an extra of setup.cfg.
# A finished install leaves a stamp, so the usual case starts no Python.
use_environment() {
    stamp=$root/.venv/installed-$(cat "$root/setup.cfg" "$root/requirements/pins.txt" | cksum | tr ' ' -)
    for group; do
        if ! [ -x "$python" ] || ! [ -e "$stamp-$group" ]; then
            install_groups "$@" || exit
            return
        fi
    done
}

install_groups() {
    for candidate in "$python" "${PYTHON:-python3.11}" python3.12 python3 python; do
        if "$candidate" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$candidate" -I "$root/bin/make_environment.py" "$stamp" "$@" </dev/null >&2
            return
        fi
    done
    echo "idnascan needs Python 3.11 or newer with its venv module (python3-venv on Debian)." >&2
    echo "Install it, or name it: PYTHON=/path/to/python $0" >&2
    return 1
}
