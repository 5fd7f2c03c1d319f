"""JSON and YAML files that a script names."""

import json
import os
from pathlib import Path

import pytest
from rules.harness import DEFAULT_CODES, Case, cases

from accumlint.checker.linter import check_source, inspect_source
from accumlint.config.context import Context
from accumlint.program.settings_files import SettingsError, SettingsFiles
from accumlint.text.source import Source
from accumlint.timeline.events import Unknown, only

from .test_library_semantics import FORWARD, UPDATE, loop, under

IMPORTS = """\
import json, os, deepspeed, torch, yaml
from pathlib import Path
from accelerate import Accelerator, DeepSpeedPlugin
from lightning.fabric import Fabric
from lightning.fabric.strategies import DeepSpeedStrategy
from omegaconf import OmegaConf
"""
GUARD = "if (i + 1) % args.accum == 0"
READ = 'config = json.load(open("ds.json"))'


def ds(length=8, **others):
    return json.dumps({"gradient_accumulation_steps": length, **others})


def on_engine(config, *body, setup="", marker=""):
    setup += f"\nengine, _, _, _ = deepspeed.initialize(model=model, config={config})"
    body = body or (
        "engine.backward(loss)",
        under(GUARD, "engine.step()").replace(":", f":{marker}"),
    )
    return loop(setup, "loss = criterion(engine(x), y)", *body, imports=IMPORTS)


def guarded(config, setup="", path="train.py", file="ds.json"):
    code = on_engine(config, setup=setup, marker="  # error: ACC105")
    safe = on_engine(config, "engine.backward(loss)", "engine.step()", setup=setup)
    return Case(f"{setup} {config}".strip(), code, files={file: ds()}, path=path, safe=safe)


test_spellings_of_a_path = cases(
    guarded('"ds.json"'),
    guarded('"./ds.json"', path="scripts/deep/train.py"),
    guarded('"../ds.json"', path="scripts/train.py"),
    guarded("CONFIG", 'CONFIG = "configs/ds.json"', file="configs/ds.json"),
    guarded(r'"configs\\ds.json"', file="configs/ds.json"),
    guarded('os.path.join("configs", "ds.json")', file="configs/ds.json"),
    guarded('str(Path("configs") / "ds.json")', file="configs/ds.json"),
    guarded('Path(__file__).parent / "ds.json"'),
    guarded('Path(__file__).with_name("ds.json")'),
    guarded('Path(__file__).resolve().parents[1].joinpath("ds.json")', path="a/train.py"),
    guarded('os.path.dirname(os.path.abspath(__file__)) + "/ds.json"'),
    guarded("config", READ),
    guarded("config", 'with open("ds.json", encoding="utf-8") as f:\n    config = json.load(f)'),
    guarded("config", 'with Path("ds.json").open() as f:\n    config = json.loads(f.read())'),
    guarded('json.loads(Path("ds.json").read_text())'),
    guarded('yaml.safe_load(open("ds.json"))'),
    guarded('yaml.load(open("ds.json"), Loader=yaml.FullLoader)'),
    guarded('OmegaConf.load("ds.json")'),
    guarded("config", f'{READ}\nconfig["steps_per_print"] = 5\nprint(config)'),
)

BY_HAND = "engine.backward(loss / args.accum)", under(GUARD, "engine.step()")
test_correct_engines = cases(
    *(
        Case(reason, on_engine(config, *BY_HAND, setup=setup), files={"ds.json": text})
        for reason, (config, setup, text) in {
            "the file's N is 1": ('"ds.json"', "", ds(1)),
            "the file has no N": ('"ds.json"', "", "{}"),
            "the file's N is auto": ('"ds.json"', "", ds("auto")),
            "the file is broken": ('"ds.json"', "", ds()[:-1]),
            "the path is a setting": ("args.config", "", ds()),
            "N is assigned": ("config", f'{READ}\nconfig["gradient_accumulation_steps"] = 1', ds()),
            "N is only asked for": (
                "config",
                f'{READ}\nconfig.get("gradient_accumulation_steps")',
                "{}",
            ),
            "the dict is updated": ("config", f"{READ}\nconfig.update(overrides)", ds()),
            "any key is assigned": ("config", f"{READ}\nconfig[args.key] = 1", ds()),
            "unread code fills it in": ("config", f"{READ}\ncomplete(config, args)", ds()),
            "the script writes it": ('"ds.json"', 'json.dump(own, open("ds.json", "w"))', ds()),
        }.items()
    ),
    *(
        Case(
            f"the command line repeats the file's N of {length}",
            on_engine(
                '"ds.json"',
                "engine.backward(loss)",
                under(GUARD, "torch.nn.utils.clip_grad_norm_(engine.parameters(), 1.0)"),
                "engine.step()",
                under(GUARD, "engine.zero_grad()", "scheduler.step()"),
            ),
            files={"ds.json": ds(length)},
        )
        for length in (2, 3, 5, 6, 8)
    ),
)


def mended(reason, code, files, old, new):
    return Case(reason, code, files=files, unsafe=Case(reason, code).text.replace(old, new))


N = 'config["gradient_accumulation_steps"]'
test_the_files_n_is_the_frameworks = cases(
    mended(
        "the engine and the script read one file",
        on_engine(
            '"./ds.json"',
            f"engine.backward(loss / {N})  # warning: ACC202",
            "engine.step()",
            setup=READ,
        ),
        {"ds.json": ds()},
        f" / {N}",
        "",
    ),
    *(
        mended(
            f"Accelerate's plugin, given {argument}",
            loop(
                f"{READ}\naccelerator = Accelerator(deepspeed_plugin=DeepSpeedPlugin({argument}))",
                under(
                    "with accelerator.accumulate(model)",
                    FORWARD,
                    f"accelerator.backward(loss / {N})  # warning: ACC202",
                ),
                imports=IMPORTS,
            ),
            {"ds.json": ds()},
            f" / {N}",
            "",
        )
        for argument in ('"ds.json"', 'hf_ds_config="ds.json"', "hf_ds_config=config")
    ),
    mended(
        "Fabric's strategy leaves the division to the loop",
        loop(
            'fabric = Fabric(strategy=DeepSpeedStrategy(config="ds.json"))',
            FORWARD,
            "fabric.backward(loss)  # warning: ACC201",
            under(GUARD, *UPDATE),
            imports=IMPORTS,
        ),
        {"ds.json": ds(1)},
        "backward(loss)",
        "backward(loss / args.accum)",
    ),
)

YAML = 'cfg = yaml.safe_load(open("c.yaml"))'
ACCUM = 'cfg["train"]["accum"]'


def plain(*backward, setup=YAML, length=ACCUM):
    update = under(f"if (i + 1) % {length} == 0", *UPDATE)
    return loop(setup, FORWARD, *backward, update, imports=IMPORTS)


def settings(length):
    return {"c.yaml": f"amp: false\nmode: plain\ntrain:\n  accum: {length}\n"}


test_numbers_are_defaults = cases(
    *(
        case
        for n in (0, 1, 2, 3, 4, 64, "null", "${other}", ".nan", "-1")
        for case in (
            Case(f"divided, with {n}", plain(f"(loss / {ACCUM}).backward()"), files=settings(n)),
            mended(
                f"undivided, with {n}",
                plain("loss.backward()  # warning: ACC201"),
                settings(n),
                "loss.backward()",
                f"(loss / {ACCUM}).backward()",
            ),
        )
    ),
    Case("a literal that equals the default", plain("(loss / 8).backward()"), files=settings(8)),
    Case("a literal beside a default of 1", plain("(loss / 8).backward()"), files=settings(1)),
    Case(
        "a literal beside a default that is replaced",
        plain("(loss / 4).backward()", setup=f"{YAML}\ncfg.update(overrides)"),
        files=settings(8),
    ),
    mended(
        "a literal that differs from the default",
        plain(
            "(loss / 4).backward()  # warning: ACC202",
            setup='cfg = OmegaConf.load("c.yaml")',
            length="cfg.train.accum",
        ),
        settings(8),
        "/ 4",
        "/ cfg.train.accum",
    ),
)


@pytest.fixture
def project(tmp_path):
    root = tmp_path.resolve() / "project"
    (root / "scripts").mkdir(parents=True)
    (root / "pyproject.toml").touch()
    return root


def context_in(project):
    return Context(DEFAULT_CODES, project / "scripts" / "train.py", {})


@pytest.mark.parametrize("test", ['cfg["amp"]', 'cfg["mode"] == "amp"', f"{ACCUM} > 1"])
def test_both_arms_are_replayed_whatever_the_file_says(project, test):
    Path(project, "c.yaml").write_text(settings(1)["c.yaml"])
    backward = f"(loss / {ACCUM}).backward()"
    code = plain(under(f"if {test}", "optimizer.zero_grad()", backward), under("else", backward))
    report = check_source(Source(code), context_in(project))
    assert [finding.code for finding in report.findings] == ["ACC101"]


@pytest.mark.parametrize(
    ("text", "reason"), [(None, "`ds.json` was not found"), ("{", "`ds.json` is not plain JSON")]
)
def test_the_backward_says_why_the_config_was_not_read(project, text, reason):
    if text:
        Path(project, "ds.json").write_text(text)
    source = Source(on_engine('"ds.json"'))
    timelines = inspect_source(source, context_in(project), lambda analysis: analysis.timelines)
    assert reason in {event.reason for event in only(Unknown, timelines[0].events)}
    consulted = check_source(source, context_in(project)).consulted
    assert {project / "scripts" / "ds.json", project / "ds.json"} <= set(consulted)


def load(project, name, syntax="YAML"):
    return SettingsFiles(project / "scripts" / "train.py", {}).load(name, syntax).content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("syntax", "text"), [("JSON", '{\r\n"é": 8}\r\n'), ("YAML", "---\r\né: 8")]
)
def test_a_file_is_read_as_windows_saves_it(project, encoding, syntax, text):
    Path(project, "c").write_bytes(text.encode(encoding))
    assert load(project, "c", syntax) == {"é": 8}


def test_the_nearest_file_wins_and_aliases_are_followed(project):
    Path(project, "c").write_text("n: 1")
    Path(project, "scripts", "c").write_text("a: &a {n: 2}\nb: {<<: *a}")
    assert load(project, "c")["b"] == {"n": 2}


def doubling(line):
    return "a0: &a0 {n: 1}\n" + "".join(line.format(n + 1, n) for n in range(60))


UNFIT = {
    "aliases": (doubling("a{0}: &a{0} [*a{1}, *a{1}]\n"), "too large"),
    "merges": (doubling("a{0}: &a{0} {{<<: [*a{1}, *a{1}]}}\n"), "too large"),
    "a cycle": ("a: &a {b: *a, c: *a}", "too large"),
    "nesting": ("[" * 100_000, "too large"),
    "size": ("a: 1\n" + " " * 200_000, "too large"),
    "a Python tag": ("a: !!python/name:builtins.print", "not plain YAML"),
    "a wrong tag": ("a: !!bool maybe", "not plain YAML"),
    "a list": ("- 1", "no named settings"),
    "nothing": ("", "no named settings"),
}


@pytest.mark.parametrize("kind", UNFIT)
def test_an_unfit_file_is_refused(project, kind):
    text, problem = UNFIT[kind]
    Path(project, "c").write_text(text)
    with pytest.raises(SettingsError, match=problem):
        load(project, "c")


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_only_regular_files_within_the_project_are_read(project):
    outside = project.parent / "above"
    outside.write_text("n: 1")
    Path(project, "link").symlink_to(outside)
    os.mkfifo(project / "pipe")
    for name in ("above", "../../above", str(outside), "link", "pipe", "scripts", "x" * 5000):
        with pytest.raises(SettingsError):
            load(project, name)
