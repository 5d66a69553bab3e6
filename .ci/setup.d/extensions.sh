# A real MCP server and a real R kernel.
everything=$TOOLS/mcp-everything-2026.8.31
if [ ! -x "$everything/node_modules/.bin/mcp-server-everything" ]; then
    npm install --prefix "$everything" --no-audit --no-fund --ignore-scripts \
        @modelcontextprotocol/server-everything@2026.8.31
fi
export AGENTLS_TEST_MCP_SERVER=$everything/node_modules/.bin/mcp-server-everything

[ -e /usr/share/jupyter/kernels/ir/kernel.json ] || apt_install r-cran-irkernel
