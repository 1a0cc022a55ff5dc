"""For tests of the command line and of descriptions."""

import yaml
from harness import BUILD, PLUGINS

TEST_PLUGINS = BUILD / "t/plugins"
KNOBS = TEST_PLUGINS / "knobs.so"
ENV = {"MEMSCOPE_PLUGIN_PATH": TEST_PLUGINS}
BUILT_IN = sorted(
    file.stem
    for file in PLUGINS.glob("*.so")
    if not file.name.startswith("lib") and not file.stem.endswith("-probe")
)


def checked(memscope, *args):
    """The pipeline that `memscope check` prints."""
    return yaml.safe_load(memscope("check", *args, env=ENV).stdout)


def stages(pipeline, key):
    """The (name, options) of each plugin in one of the three lists."""
    return [(item, {}) if isinstance(item, str) else [*item.items()][0] for item in pipeline[key]]


def names(pipeline, key):
    return [name for name, _ in stages(pipeline, key)]


def options(pipeline, name, key="analyzers"):
    return dict(stages(pipeline, key))[str(name)]


def refusal(memscope, tmp_path, *args, **keywords):
    """The one line with which memscope refuses, having started and written nothing."""
    run = memscope(*args, "--", "touch", "started", status=125, env=ENV, **keywords)
    assert not (tmp_path / "started").exists()
    assert not (tmp_path / "memscope-out").exists()
    assert run.stdout == ""
    (line,) = run.stderr.splitlines()
    return line.removeprefix("memscope: ")
