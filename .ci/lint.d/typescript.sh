npm run --silent --prefix editor_clients/vscode lint
