"""A plugin for pytest that runs the end-to-end tests on the aarch64 build. See doc/checks.md."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402

SYSROOT = Path(os.environ["MEMSCOPE_SYSROOT"])
EM_AARCH64 = 183
OTHER_PYTHONS = [f"{harness.OPTIONAL}/torch", f"{harness.OPTIONAL}/python3"]
GCC = ["aarch64-linux-gnu-gcc", f"--sysroot={SYSROOT}"]
GXX = ["aarch64-linux-gnu-g++", f"--sysroot={SYSROOT}"]
TOOLS = {
    "cc": GCC,
    "gcc": GCC,
    "c++": GXX,
    "g++": GXX,
    **{name: [f"aarch64-linux-gnu-{name}"] for name in ("objcopy", "strip")},
    **{
        name: [path, "--target=aarch64-linux-gnu"]
        for name in ("clang", "clang++")
        if (path := shutil.which(name))
    },
}

# Files and tests that cannot pass under QEMU. Every other test runs, unless it traces a program
# for which there is no aarch64 build, such as Python.
LEFT_OUT = {
    "QEMU runs vfork as fork, and ignores MADV_WIPEONFORK": [
        "test_fork_vfork_spawn_exec_and_closed_descriptors",
        "test_sampling_is_harmless[-each_way]",
        "test_a_clone_that_runs_no_fork_handler",
        "test_a_forked_worker_that_first_starts_a_program",
        "test_nobody_waits_on_the_rings_of_a_process_that_has_ended",
        "test_children_inherit_the_state_of_a_deferred_capture",
        "test_a_plugin_that_crashes_while_the_program_waits_for_a_reply",
        "test_only_a_whole_exit_of_its_own_counts[one collector-vfork child]",
        "test_only_a_whole_exit_of_its_own_counts[two collectors-vfork child]",
    ],
    "QEMU does not wait in recvmsg with no buffer": [
        "test_a_child_short_of_descriptors_is_reported"
    ],
    "a child that is forked while other threads work can inherit a lock of QEMU itself": [
        "test_loading_unloading_throwing_and_forking_at_once"
    ],
    "QEMU leaves SIGBUS unblocked": ["test_the_reader_blocks_signals_and_sleeps_when_polls_fail"],
    "as process 1, QEMU hangs when it ends itself by a signal": ["test_as_pid_1_it_reaps_orphans"],
    "QEMU ignores MAP_POPULATE": ["test_growth_through_raw_system_calls_shows_in_the_resident_set"],
    "the limit would apply to QEMU itself": [
        "test_past_a_limit_it_refuses_in_little_time_and_memory",
        "test_an_endless_file_is_refused",
        "test_a_child_short_of_address_space_is_reported",
        "test_a_job_that_fits_its_address_space_still_fits[outside]",
    ],
    "/proc shows QEMU's command line": [
        "test_a_signal_to_each_matching_command_line_arrives_once",
        "test_ended_processes_become_exact_totals",
        "test_what_is_plainly_harmless_is_kept",
        "test_the_start_of_a_word_that_was_cut_is_not_kept",
        "test_the_title_skips_a_launcher_that_only_called_exec",
        "test_the_title_skips_a_launcher_with_a_heap_of_its_own",
        "test_memscope_returns_and_the_outputs_follow_the_ranks",
    ],
    "the user namespace has only one user": [
        "test_a_setuid_program_is_reported",
        "test_a_child_of_another_user_stays_out",
    ],
    "needs a program of this machine, such as Python": [
        "test_the_stack_under_test_is_the_one_that_was_asked_for",
        "test_doctor.py",
        "test_manual_examples.py",
        "test_seeds",
        "test_uninstall_leaves_nothing",
        "test_python_loaded_as_a_plugin",
        "test_an_untraced_job_that_a_shards_rank_spawns_fails_the_gate",
        "test_a_job_that_a_shards_rank_spawns_is_traced_by_any_collector",
        "test_an_untraced_helper_may_outlive_its_job",
        "test_a_gate_fails_if_an_untraced_orphan_ends_before_the_traced_ranks",
        "test_a_rank_that_raises_an_error_after_a_signal_has_failed",
        "test_a_signal_that_does_not_reach_a_rank_excuses_no_crash",
    ],
    "/proc shows QEMU's memory": [
        "test_each_part_grows_with_its_cause_and_remedy",
        "test_the_table_adds_up",
        "test_a_leak_of_blocks_is_not_reported_again",
        "test_one_change_of_level_is_no_growth",
        "test_a_replay_finds_the_same_parts",
        "test_the_limit_of_the_container_is_forecast",
        "test_a_kill_is_the_kernels_only_if_it_counted_one",
        "test_the_kernel_kills_a_process_whose_parent_is_not_traced",
        "test_near_the_limit_no_copy_of_the_collector_is_made",
    ],
    "/proc counts pages of this machine's size": [
        "test_an_idle_daemon_holds_up_nothing[gate1]",
        "test_a_shards_process_that_has_no_rank_and_only_sleeps_is_not_waited_for",
        "test_new_stacks_are_cut_once_too_many_are_dead",
    ],
    "with large pages, malloc itself changes errno under QEMU": [
        "test_counts_are_exact[family-13-11]",
        "test_sampling_is_harmless[-family]",
    ],
    "with large pages, the program fails under QEMU also when it is not traced": [
        "test_a_program_built_with_address_sanitizer_is_sampled",
        "test_a_reservation_counts_while_it_is_committed",
    ],
    "with pages of 64 KiB, the emulated collector grows even while the program sleeps": [
        "test_a_million_accesses_to_one_block_add_no_memory"
    ],
    "LeakSanitizer needs ptrace": ["test_a_program_built_with_address_sanitizer_runs"],
    "starts its own emulator": ["test_walker_on_aarch64"],
}


def is_foreign(argument):
    """Whether the argument names a program of this machine, into which no probe would load."""
    program = shutil.which(argument)
    if not program:
        return False
    with open(program, "rb") as file:
        header = file.read(20)
    return header[:4] == b"\x7fELF" and int.from_bytes(header[18:], "little") != EM_AARCH64


def skip_foreign_programs(event, details):
    """An audit hook, so that it sees every command that a test starts."""
    if event != "subprocess.Popen":
        return
    words = [os.fsdecode(word) for word in details[1]]
    if any(folder in word for word in words for folder in OTHER_PYTHONS):
        pytest.skip("no aarch64 build of Python")
    if str(harness.MEMSCOPE) in words and "--" in words:
        for program in filter(is_foreign, words[words.index("--") + 1 :]):
            pytest.skip(f"no aarch64 build of {Path(program).name}")


@pytest.fixture(scope="session", autouse=True)
def aarch64_commands(tmp_path_factory):
    """Tests get the cross compiler, and the shell and the small commands of the sysroot."""
    folder = tmp_path_factory.mktemp("commands")
    for name, command in TOOLS.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (folder / name).chmod(0o755)
    (folder / "sh").symlink_to(SYSROOT / "bin/bash")  # dash needs a real vfork
    os.environ["PATH"] = f"{folder}:{SYSROOT}/bin:{SYSROOT}/usr/bin:{os.environ['PATH']}"
    sys.addaudithook(skip_foreign_programs)


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, names in LEFT_OUT.items():
            if {item.path.name, item.originalname, item.name} & set(names):
                item.add_marker(pytest.mark.skip(reason))
