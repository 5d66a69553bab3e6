# acpx, a real ACP client, with the Node that it needs. It brings ACP's own JSON schema.
acp=$TOOLS/acpx-0.19.1
if [ ! -x "$acp/node_modules/.bin/acpx" ]; then
    npm install --prefix "$acp" --no-audit --no-fund --ignore-scripts acpx@0.19.1 @agentclientprotocol/sdk@1.9.0
fi
[ -x "$TOOLS/node22/bin/node" ] || conda_install node22 'nodejs=22'
export AGENTLS_TEST_ACP_MODULES=$acp/node_modules AGENTLS_TEST_ACP_NODE=$TOOLS/node22/bin/node
