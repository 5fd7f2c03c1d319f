"""Finding files, and replacing their content."""

import errno
import os
import stat
import subprocess
from pathlib import Path

import pytest

from accumlint.config.settings import Options, Resolver
from accumlint.runner.discovery import discover
from accumlint.text.files import replace_content

pytestmark = pytest.mark.usefixtures("in_scratch_directory")


def create(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def git(*arguments):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.check_output(["git", *arguments], env=environment).decode()


def found(*named, force_exclude=False):
    resolver = Resolver(Options(force_exclude=force_exclude))
    return [path.as_posix() for path in discover(map(Path, named), resolver)]


def test_directories_yield_their_python_files_in_order():
    create("z.py", "a/b.py", ".hidden/c.py", "notes.txt", "a.ipynb", "stub.pyi", "odd.py/d.py")
    assert found(".") == [".hidden/c.py", "a/b.py", "a.ipynb", "odd.py/d.py", "z.py"]


def test_the_case_of_a_suffix_does_not_matter():
    create("A.PY", "B.IPYNB")
    assert found(".") == ["A.PY", "B.IPYNB"]


def test_a_named_file_needs_no_suffix():
    create("train")
    assert found("train") == ["train"]


@pytest.mark.parametrize(
    "names",
    [
        [".git/x.py"],
        ["src/build/x.py"],
        ["lib/site-packages/x.py"],
        ["any-name/lib/x.py", "any-name/pyvenv.cfg"],
        ["any-name/lib/x.py", "any-name/conda-meta/history"],
    ],
    ids=["git", "build", "site-packages", "virtual environment", "conda environment"],
)
def test_excluded_directories_are_skipped_unless_named(names):
    create(*names)
    file, directory = names[0], str(Path(names[0]).parent)
    assert found(".") == []
    assert found(file) == found(directory) == [file]
    assert found(file, directory, Path(file).absolute(), force_exclude=True) == []


def test_force_exclude_disregards_the_directories_above_the_project(monkeypatch):
    create("build/project/train.py", "build/sibling/train.py")
    monkeypatch.chdir("build/project")
    assert found(".", "../sibling", force_exclude=True) == ["../sibling/train.py", "train.py"]


def test_force_exclude_keeps_a_script_named_like_an_excluded_directory():
    create("build")
    assert found("build", force_exclude=True) == ["build"]


def test_a_file_reached_in_several_ways_is_found_once():
    create("src/a.py")
    Path("src/link.py").symlink_to("a.py")
    assert found("src", "src/a.py", "src/../src/a.py", Path("src/a.py").absolute()) == ["src/a.py"]


def test_a_link_to_a_directory_is_followed_only_if_named():
    create("src/a.py", "other/b.py")
    Path("src/loop").symlink_to(".")
    Path("src/other").symlink_to("../other")
    assert found("src") == ["src/a.py"]
    assert found("src/other") == ["src/other/b.py"]


def test_broken_links_are_kept_for_the_report_but_pipes_and_editor_locks_are_not():
    Path("dangling.py").symlink_to("nowhere")
    Path("itself.py").symlink_to("itself.py")
    Path(".#train.py").symlink_to("user@host.1234")
    os.mkfifo("pipe.py")
    assert found(".") == ["dangling.py", "itself.py"]


def test_a_directory_that_cannot_be_listed_is_kept_for_the_report(monkeypatch):
    create("locked/a.py", "open/b.py")
    scandir = os.scandir

    def refuse_locked(path):
        if Path(path).name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse_locked)
        assert found(".") == ["locked", "open/b.py"]


TREE = (
    "a.py",
    "gen_a.py",
    "src/a.py",
    "src/gen_b.py",
    "src/out/a.py",
    "out/a.py",
    "out/b/c.py",
    "é x.py",
)


@pytest.mark.parametrize(
    "ignores",
    [
        {".gitignore": "out/\n# a.py\ngen_*.py"},
        {".gitignore": "/out\n/a.py"},
        {".gitignore": "*.py\n!a.py"},
        {".gitignore": "*\n!*/\n!gen*"},
        {".gitignore": "out/\n!out/a.py"},
        {".gitignore": "gen_*\n/*\n!/src/\n!/out"},
        {".gitignore": "a.py/\nout/**/\n!src"},
        {".gitignore": "out/*\n!out/a.py"},
        {".gitignore": "**/out/**\nsrc/**/gen_[a-c].py"},
        {".gitignore": "gen_*", "src/.gitignore": "!gen_b.py\n/a.py"},
        {".gitignore": "\ufeffout/\r\né x.py  \r\n"},
        {".gitignore": "[\n!\nout\\\n[z-a]\na.py"},
        {".git/info/exclude": "out\na.py", ".gitignore": "!a.py"},
    ],
    ids=ascii,
)
@pytest.mark.parametrize(
    "tracked", [[], ["gen_a.py", "out/b/c.py", "src/a.py", "é x.py"]], ids=["untracked", "tracked"]
)
def test_the_search_ignores_what_git_ignores(ignores, tracked, monkeypatch):
    git("init", "--quiet")
    create(*TREE)
    git("add", *tracked)
    for name, text in ignores.items():
        Path(name).write_bytes(text.encode())
    for directory in (".", "src"):
        monkeypatch.chdir(directory)
        kept = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.py")
        assert sorted(found(".")) == sorted(kept.split("\0")[:-1])
        assert found(*Path().rglob("*.py"), force_exclude=True) == found(".")


@pytest.fixture
def tracked_though_ignored(in_scratch_directory):
    git("init", "--quiet")
    create("out/a.py", "out/vendor/b.py", "out/build/c.py")
    git("add", ".")
    Path(".gitignore").write_text("out/\n")


@pytest.mark.usefixtures("tracked_though_ignored")
def test_a_tracked_file_can_still_be_excluded():
    Path("accumlint.toml").write_text('exclude = ["vendor"]')
    assert found(".") == found(*Path().rglob("*.py"), force_exclude=True) == ["out/a.py"]


@pytest.mark.usefixtures("tracked_though_ignored")
def test_asking_git_does_not_run_the_repositorys_monitor():
    git("config", "core.fsmonitor", "touch monitored")
    assert (len(found(".")), Path("monitored").exists()) == (2, False)
    git("ls-files")
    assert Path("monitored").exists()


@pytest.mark.usefixtures("tracked_though_ignored")
def test_without_git_the_patterns_decide(monkeypatch):
    monkeypatch.setenv("PATH", "nowhere")
    assert found(".") == []


def test_a_named_directory_is_searched_although_it_is_ignored():
    create("out/a.py", "out/b/c.py", "out/gen_d.py")
    Path(".gitignore").write_text("out/\ngen_*\n")
    assert found("out") == ["out/a.py", "out/b/c.py"]
    assert found("out/gen_d.py") == ["out/gen_d.py"]
    assert found("out", force_exclude=True) == []


def test_ignore_files_outside_the_repository_do_not_count(monkeypatch):
    create("clone/.git/HEAD", "clone/a.py", "plain/a.py")
    Path(".gitignore").write_text("a.py\n")
    assert found(".") == ["clone/a.py"]
    monkeypatch.chdir("plain")
    assert found(".") == ["a.py"]


@pytest.fixture
def script():
    path = Path("train.py")
    path.write_bytes(b"old\r\n")
    return path


def replace(path):
    replace_content(path, old=b"old\r\n", new=b"new\r\n")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_replacing_keeps_the_mode_and_leaves_no_other_file(script):
    script.chmod(0o750)
    replace(script)
    assert contents() == {"train.py": b"new\r\n"}
    assert stat.S_IMODE(script.stat().st_mode) == 0o750


def test_replacing_renews_the_modification_time(script):
    os.utime(script, (0, 0))
    replace(script)
    assert script.stat().st_mtime != 0


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX owners")
def test_replacing_keeps_the_owner(script):
    # Only root can give a file away. Anyone else can give it to another group of theirs.
    group = next((group for group in os.getgroups() if group != os.getegid()), os.getegid())
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), group)
    os.chown(script, *owner)
    replace(script)
    assert (script.stat().st_uid, script.stat().st_gid) == owner


def test_replacing_goes_through_a_link(script):
    link = Path("link.py")
    link.symlink_to(script)
    replace(link)
    assert link.readlink() == script
    assert script.read_bytes() == b"new\r\n"


def test_a_read_only_file_is_refused(script):
    script.chmod(0o444)
    with pytest.raises(OSError, match=r"^it is read-only$"):
        replace(script)
    assert contents() == {"train.py": b"old\r\n"}


def test_a_file_that_changed_since_it_was_read_is_refused(script):
    script.write_bytes(b"edited\r\n")
    with pytest.raises(OSError, match=r"^it changed while it was being checked$"):
        replace(script)
    assert contents() == {"train.py": b"edited\r\n"}


def test_a_pipe_is_refused():
    os.mkfifo("pipe.py")
    with pytest.raises(OSError, match=r"^it is not a regular file$"):
        replace(Path("pipe.py"))


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()], ids=["full", "Ctrl-C"]
)
def test_an_interrupted_write_loses_nothing(script, monkeypatch, error):
    def fail(_descriptor):
        raise error

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        replace(script)
    assert contents() == {"train.py": b"old\r\n"}
