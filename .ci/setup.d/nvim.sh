# Neovim as it is today, with the Lua linters and a real language server, and the oldest one that the plugin supports.
[ -x "$TOOLS/nvim/bin/selene" ] || conda_install nvim nvim stylua selene
[ -x "$TOOLS/nvim-0.11/bin/nvim" ] || conda_install nvim-0.11 nvim=0.11
[ -x "$TOOLS/ty/bin/ty" ] || conda_install ty ty
export AGENTLS_TEST_NVIM=$TOOLS/nvim/bin/nvim
export AGENTLS_TEST_OLDEST_NVIM=$TOOLS/nvim-0.11/bin/nvim
export AGENTLS_TEST_TY=$TOOLS/ty/bin/ty
