# The sandbox of mode `auto`.
if [ "$(uname)" = Linux ] && ! command -v bwrap >/dev/null; then
    apt_install bubblewrap
fi
