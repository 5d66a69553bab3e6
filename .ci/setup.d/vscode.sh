# The real VS Code (as code-server), a browser to drive it in, and the extension's packages.
[ -d "$TOOLS/code-server/share/code-server" ] || conda_install code-server code-server
command -v chromium >/dev/null || apt_install chromium
export AGENTLS_TEST_CODE_SERVER=$TOOLS/code-server
command -v npm >/dev/null || export PATH=$PATH:$TOOLS/code-server/bin
[ editor_clients/vscode/node_modules/.package-lock.json -nt editor_clients/vscode/package-lock.json ] ||
  npm ci --prefix editor_clients/vscode --no-audit --no-fund
