// An extension with a file system of its own, as a remote or a database extension has. Every file in it is "a draft".
const vscode = require("vscode");

function refuse() {
  throw vscode.FileSystemError.NoPermissions();
}

exports.activate = () => {
  const content = Buffer.from("a draft\n");
  vscode.workspace.registerFileSystemProvider("memo", {
    onDidChangeFile: new vscode.EventEmitter().event,
    watch: () => new vscode.Disposable(() => {}),
    stat: () => ({ type: vscode.FileType.File, ctime: 0, mtime: 0, size: content.length }),
    readFile: () => content,
    readDirectory: refuse,
    createDirectory: refuse,
    writeFile: refuse,
    delete: refuse,
    rename: refuse,
  });
  // Extensions hear of things in order, so the new number shows that they have heard of all before it.
  const counter = vscode.window.createStatusBarItem("counter");
  vscode.commands.registerCommand("memo.count", () => {
    counter.text = String(Number(counter.text ?? 0) + 1);
    counter.show();
  });
  vscode.commands.registerCommand("memo.open", async () => {
    await vscode.workspace.openTextDocument(vscode.Uri.parse("memo://host/a hidden.txt"));
    await vscode.window.showTextDocument(vscode.Uri.parse("memo://host/notes/a b.txt?rev=1"));
  });
};
