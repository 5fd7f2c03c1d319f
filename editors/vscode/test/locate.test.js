const assert = require("node:assert/strict");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { test } = require("node:test");

const { candidates, isProgram } = require("../out/locate");

const usual = {
  setting: "",
  interpreter: "/conda/bin/python",
  folders: ["/project"],
  trusted: true,
  searchPath: "/usr/bin",
};

test("the selected environment comes first, then the workspace's, then PATH", () => {
  assert.deepEqual(candidates(usual), [
    "/conda/bin/accumlint",
    "/project/.venv/bin/accumlint",
    "/project/venv/bin/accumlint",
    "/usr/bin/accumlint",
  ]);
});

test("a setting is the only place that is tried", () => {
  const places = (setting) => candidates({ ...usual, setting });
  assert.deepEqual(places("/opt/accumlint"), ["/opt/accumlint"]);
  assert.deepEqual(places("env/bin/accumlint"), ["/project/env/bin/accumlint"]);
  assert.deepEqual(places("~/accumlint"), [path.join(os.homedir(), "accumlint")]);
});

test("an untrusted folder supplies no program", () => {
  const untrusted = { ...usual, trusted: false, searchPath: ".::bin:/usr/bin" };
  assert.deepEqual(candidates(untrusted), ["/usr/bin/accumlint"]);
  assert.deepEqual(candidates({ ...untrusted, setting: "env/bin/accumlint" }), []);
});

test("only an executable file is a program", (t) => {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "accumlint-"));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  const file = path.join(folder, "accumlint");
  assert.equal(isProgram(file), false);
  fs.writeFileSync(file, "");
  assert.equal(isProgram(file), false);
  fs.chmodSync(file, 0o755);
  assert.equal(isProgram(file), true);
  assert.equal(isProgram(folder), false);
});
