// Finds `accumlint server` and connects it. Every feature is the server's.

import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

import { candidates, isProgram } from "./locate";

/** The part of the Python extension's interface that tells its selected interpreter. */
interface PythonEnvironments {
  getActiveEnvironmentPath(): { path: string };
  resolveEnvironment(selected: {
    path: string;
  }): Promise<{ executable: { uri?: vscode.Uri } } | undefined>;
  onDidChangeActiveEnvironmentPath: vscode.Event<unknown>;
}

let client: LanguageClient | undefined;
let lastRestart = Promise.resolve();

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const log = vscode.window.createOutputChannel("accumlint", { log: true });
  let python = await pythonEnvironments(log);

  // One after the other, or two events in a row would leave two servers running.
  function restart(): Promise<void> {
    lastRestart = lastRestart
      .then(stop)
      .then(() => start(python, log))
      .catch((error) => log.error(`${error}`));
    return lastRestart;
  }
  const followInterpreter = () =>
    python?.onDidChangeActiveEnvironmentPath(restart, undefined, context.subscriptions);

  followInterpreter();
  context.subscriptions.push(
    log,
    vscode.commands.registerCommand("accumlint.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("accumlint.path")) void restart();
    }),
    vscode.workspace.onDidGrantWorkspaceTrust(async () => {
      python = await pythonEnvironments(log);
      followInterpreter();
      await restart();
    }),
  );
  await restart();
}

export function deactivate(): Promise<void> {
  return lastRestart.then(stop);
}

async function start(
  python: PythonEnvironments | undefined,
  log: vscode.LogOutputChannel,
): Promise<void> {
  const setting = vscode.workspace.getConfiguration("accumlint").get("path", "");
  const selected = await python?.resolveEnvironment(python.getActiveEnvironmentPath());
  const places = candidates({
    setting,
    interpreter: selected?.executable.uri?.fsPath,
    folders: (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath),
    trusted: vscode.workspace.isTrusted,
    searchPath: process.env.PATH ?? "",
  });
  const command = places.find(isProgram);
  if (!command) {
    log.warn(`Found no program at:\n${places.join("\n")}`);
    void reportMissing(setting);
    return;
  }
  log.info(`Starting ${command} server`);
  client = new LanguageClient(
    "accumlint",
    { command, args: ["server"] },
    {
      // Other schemes, such as the old side of a Git diff, cannot be edited.
      documentSelector: ["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({
        scheme,
        language: "python",
      })),
      outputChannel: log,
    },
  );
  await client.start();
}

async function stop(): Promise<void> {
  const running = client;
  client = undefined;
  // It rejects if the server never started or is slow to leave, and neither may block a restart.
  await running?.dispose().catch(() => undefined);
}

async function pythonEnvironments(
  log: vscode.LogOutputChannel,
): Promise<PythonEnvironments | undefined> {
  if (!vscode.workspace.isTrusted) return undefined;
  try {
    const api = await vscode.extensions.getExtension("ms-python.python")?.activate();
    return api?.environments;
  } catch (error) {
    log.warn(`Could not ask the Python extension for its interpreter: ${error}`);
    return undefined;
  }
}

async function reportMissing(setting: string): Promise<void> {
  const message = setting
    ? `accumlint.path is "${setting}", which is not a program.`
    : "accumlint was not found. Install it in your Python environment, or set accumlint.path.";
  const choice = await vscode.window.showWarningMessage(message, "Open Settings", "Retry");
  if (choice === "Retry") {
    await vscode.commands.executeCommand("accumlint.restart");
  } else if (choice) {
    await vscode.commands.executeCommand("workbench.action.openSettings", "accumlint.path");
  }
}
