import * as vscode from "vscode";

const SECRET = "keys";
const PROVIDERS = [
  { label: "Anthropic", description: "ANTHROPIC_API_KEY" },
  { label: "OpenAI", description: "OPENAI_API_KEY" },
  { label: "Google Gemini", description: "GEMINI_API_KEY" },
  { label: "OpenRouter", description: "OPENROUTER_API_KEY" },
  { label: "DeepSeek", description: "DEEPSEEK_API_KEY" },
  { label: "xAI", description: "XAI_API_KEY" },
  { label: "Mistral", description: "MISTRAL_API_KEY" },
  { label: "Groq", description: "GROQ_API_KEY" },
];

/** API keys by environment variable, in SecretStorage. */
export class Keys {
  constructor(private readonly secrets: vscode.SecretStorage) {}

  async environment(): Promise<Record<string, string>> {
    return JSON.parse((await this.secrets.get(SECRET)) ?? "{}") as Record<string, string>;
  }

  async set(): Promise<void> {
    const other = { label: "Another provider…", description: "" };
    const picked = await vscode.window.showQuickPick([...PROVIDERS, other], { placeHolder: "Whose API key is it?" });
    const variable = picked === other ? await askVariable() : picked?.description;
    if (!variable) return;
    const key = await vscode.window.showInputBox({
      title: variable,
      prompt: "Paste the key. It is kept in VS Code's secret storage.",
      password: true,
      ignoreFocusOut: true,
      validateInput: (text) => (/^[!-~]+$/.test(text.trim()) ? null : "A key is one word of plain characters."),
    });
    if (!key) return;
    await this.store({ ...(await this.environment()), [variable]: key.trim() });
    void vscode.window.showInformationMessage(`Saved ${variable}.`);
  }

  async remove(): Promise<void> {
    const keys = Object.entries(await this.environment());
    if (!keys.length) throw new Error("No API key is stored in VS Code.");
    const names = keys.map(([name]) => name);
    const picked = await vscode.window.showQuickPick(names, { placeHolder: "Which key should be forgotten?" });
    if (picked) await this.store(Object.fromEntries(keys.filter(([name]) => name !== picked)));
  }

  private store(keys: Record<string, string>): Thenable<void> {
    return this.secrets.store(SECRET, JSON.stringify(keys));
  }
}

function askVariable(): Thenable<string | undefined> {
  return vscode.window.showInputBox({
    prompt: "The variable that the provider reads: its api_key_env in config.toml.",
    placeHolder: "MY_PROVIDER_API_KEY",
    validateInput: (text) => (/^[A-Za-z_]\w*$/.test(text) ? null : "Use letters, digits and underscores."),
  });
}
