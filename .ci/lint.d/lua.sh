(cd editor_clients/nvim && "$TOOLS/nvim/bin/stylua" --check . && "$TOOLS/nvim/bin/selene" .)
