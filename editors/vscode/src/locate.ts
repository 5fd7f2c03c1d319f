// Where the `accumlint` program is. Nothing here needs VS Code, so plain Node can test it.

import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";

export interface Surroundings {
  /** The `accumlint.path` setting, or "". */
  setting: string;
  /** The interpreter that the Python extension has selected. */
  interpreter?: string;
  folders: string[];
  /** An untrusted folder must not choose the program that is run. */
  trusted: boolean;
  searchPath: string;
}

const isWindows = process.platform === "win32";
const program = isWindows ? "accumlint.exe" : "accumlint";
const scripts = isWindows ? "Scripts" : "bin";

/** The places to try, best first. A setting is the only one, so that a wrong one is noticed. */
export function candidates(around: Surroundings): string[] {
  const folders = around.trusted ? around.folders : [];
  if (around.setting) {
    const named = around.setting.replace(/^~(?=[\\/])/, () => homedir());
    return path.isAbsolute(named) ? [named] : folders.map((folder) => path.join(folder, named));
  }
  const selected = around.trusted && around.interpreter ? scriptFolders(around.interpreter) : [];
  const environments = folders.flatMap((folder) => [
    path.join(folder, ".venv", scripts),
    path.join(folder, "venv", scripts),
  ]);
  return [...selected, ...environments, ...around.searchPath.split(path.delimiter)]
    .filter((folder) => path.isAbsolute(folder))
    .map((folder) => path.join(folder, program));
}

/** On Windows, conda keeps the interpreter one level above its scripts. */
function scriptFolders(interpreter: string): string[] {
  const home = path.dirname(interpreter);
  return isWindows ? [home, path.join(home, scripts)] : [home];
}

export function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
