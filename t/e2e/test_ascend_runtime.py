"""The runtime source: kernel launches."""

import pytest
from ascend import KERNEL, each_layout, needs_kernel, printed, rows, simulated

pytestmark = needs_kernel


def launches(acl_script, commands, **keywords):
    return rows(acl_script(commands, "--level=kernel", **keywords), "KERNEL_LAUNCH")


@each_layout
@pytest.mark.parametrize(
    "way",
    [
        pytest.param("host_args", marks=pytest.mark.brief),
        "acl",
        "rts",
        pytest.param("stub", marks=simulated),
    ],
)
def test_a_launch_is_one_event_with_its_name_and_stream(acl_script, layout, way):
    launch = f"launch_with {way} {KERNEL}"
    commands = f"stream s; stream_id s; stream_id; {launch} s; {launch} s; {launch}; sync s; sync"
    run = acl_script(commands, "--level=kernel", env=layout)
    own, default = map(str, printed(run))
    seen = rows(run, "KERNEL_LAUNCH")
    assert [(row.name, row.attr["streamId"]) for row in seen] == [
        (KERNEL, own),
        (KERNEL, own),
        (KERNEL, default),
    ]
    assert int(seen[1].attr["taskId"]) == int(seen[0].attr["taskId"]) + 1


def test_launches_are_shown_only_at_kernel_level(acl_script):
    assert rows(acl_script(f"launch {KERNEL}; sync"), "KERNEL_LAUNCH") == []


def test_a_launch_that_fails_is_not_reported(acl_script):
    seen = launches(acl_script, f"try bad_launch {KERNEL}; launch {KERNEL}; sync")
    assert [row.name for row in seen] == [KERNEL]


@pytest.mark.brief
def test_naming_a_launch_leaves_no_error_behind(acl_script):
    run = acl_script(f"launch {KERNEL}; last_error; sync", "--level=kernel")
    assert printed(run) == [0]


@simulated
def test_a_handle_that_is_used_again_gets_its_new_name(acl_script):
    seen = launches(acl_script, "launch first; unload; launch second")
    assert [row.name for row in seen] == ["first", "second"]


@simulated
def test_a_long_name_is_kept_whole(acl_script):
    name = "k" * 4000
    assert [row.name for row in launches(acl_script, f"launch {name}")] == [name]


@simulated
@each_layout
def test_a_tiling_key_names_its_kernel_unless_the_device_chooses(acl_script, layout):
    commands = "launch_with key Add; launch_with key MatMul; launch_with no_key Add; last_error"
    run = acl_script(commands, "--level=kernel", env=layout)
    names = [row.name for row in rows(run, "KERNEL_LAUNCH")]
    assert names == ["Add", "MatMul", "rtKernelLaunchWithHandleV2"]
    assert printed(run) == [0]
