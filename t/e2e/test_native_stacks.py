"""Native stacks: walked in the program, named in the collector."""

import re
import shutil
import subprocess
import sys

import pytest
from harness import compile_c, need
from stacks import LIBRARY, PROGRAMS, Stacks, functions, place

CHAIN = ["inlined", "inner", "outer", "main"]


def build(folder, *flags, compiler="cc"):
    common = ["-O2", "-fomit-frame-pointer", "-pthread", PROGRAMS / "native.c"]
    return compile_c(folder / "native", *common, *flags, compiler=compiler)


def assert_full_chain(frames):
    assert [(f.function, f.file, f.line, f.flags) for f in frames] == [
        (name, *place("native.c", name), 0) for name in CHAIN
    ]


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    return Stacks(folder, build(folder))


def test_from_the_caller_of_malloc_to_main(native):
    assert_full_chain(native[1])
    assert not native.notices["symbols"]


def test_small_and_alternate_stacks(native):
    assert functions(native[3]) == [*CHAIN[:3], "worker"]
    assert functions(native[4])[:4] == [*CHAIN[:3], "on_signal"]
    assert functions(native[4])[-1] == "main"
    assert all(frame.flags == LIBRARY for frame in native[4] if "libc" in frame.module)
    assert functions(native[5])[:4] == [*CHAIN[:3], "fiber"]


def test_before_main(native):
    assert functions(native[6])[0] == "before_main"


def test_threads_that_share_stacks_each_get_their_own_path(native):
    for path in range(256):
        assert len(native.marked[256 + path]) == 3
        for frames in native.marked[256 + path]:
            turns = [str(int(f == "one")) for f in functions(frames) if f in ("zero", "one")]
            assert "".join(reversed(turns)) == f"{path:08b}"


def test_forked_child_without_descriptors(native):
    assert [functions(frames) for frames in native.marked[7]] == [CHAIN, CHAIN]


@pytest.mark.parametrize("depth", [1, 5, 200])
def test_depth_counts_the_programs_frames(tmp_path, depth):
    stacks = Stacks(tmp_path, build(tmp_path), call_stack=f"c:{depth}")
    assert functions(stacks[2]) == ["recurse"] * depth


@pytest.mark.parametrize("flags", ["-no-pie", "-gdwarf-4 -gz", "-Wl,--build-id=none", "-flto"])
def test_ways_to_build(tmp_path, flags):
    assert_full_chain(Stacks(tmp_path, build(tmp_path, *flags.split()))[1])


def test_built_by_clang(tmp_path):
    compiler = need(shutil.which("clang"), "clang")
    assert_full_chain(Stacks(tmp_path, build(tmp_path, compiler=compiler))[1])


def test_without_debug_information(tmp_path):
    stacks = Stacks(tmp_path, build(tmp_path, "-g0"))
    assert [(f.function, f.file) for f in stacks[1]] == [(name, "") for name in CHAIN[1:]]
    assert not stacks.notices["symbols"]


def test_stripped_program_gets_one_notice(tmp_path):
    program = build(tmp_path, "-s")
    stacks = Stacks(tmp_path, program)
    assert [(f.function, f.module) for f in stacks[1]] == [("", str(program))] * 3
    (notice,) = stacks.notices["symbols"]
    assert f"{program} has no symbols" in notice


def split_debug(program, debug):
    debug.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug}", program], check=True)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_debug_link(tmp_path, build_id):
    program, debug = build(tmp_path, f"-Wl,--build-id={build_id}"), tmp_path / "native.debug"
    split_debug(program, debug)
    assert_full_chain(Stacks(tmp_path, program)[1])

    (tmp_path / "other").mkdir()
    split_debug(build(tmp_path / "other", "-O1", f"-Wl,--build-id={build_id}"), debug)
    assert functions(Stacks(tmp_path, program)[1]) == [""] * 3


def test_debug_file_by_build_id(tmp_path):
    program = build(tmp_path, "-Wl,--build-id=0x1234567890abcdef")
    split_debug(program, tmp_path / "root/.build-id/12/34567890abcdef.debug")
    assert_full_chain(Stacks(tmp_path, program, env={"MEMSCOPE_DEBUG_DIR": tmp_path / "root"})[1])


LIBRARIES = ["first", "second_with_a_larger_frame"]


def build_libraries(folder):
    for name in LIBRARIES:
        flags = ["-O2", "-shared", "-fPIC", f"-DNAME={name}"]
        compile_c(folder / f"{name}.so", *flags, PROGRAMS / "library.c")


def loader(folder, mode):
    build_libraries(folder)
    flags = ["-O2", "-pthread", PROGRAMS / "loader.cc", "-ldl"]
    program = compile_c(folder / "loader", *flags, compiler="c++")
    return Stacks(folder, program, mode, *(f"./{name}.so" for name in LIBRARIES))


@pytest.fixture(scope="module")
def loaded_once(tmp_path_factory):
    return loader(tmp_path_factory.mktemp("loader"), "once")


def test_libraries_unloaded_and_deleted(loaded_once):
    for number, name in enumerate(LIBRARIES, 1):
        frames = loaded_once[number]
        assert functions(frames) == [name, "entry", "visit(char const*, int)", "main"]
        assert (frames[0].file, frames[0].line) == place("library.c", "library")


def test_cpp_names(loaded_once):
    method, caller, _ = loaded_once[3]
    assert method.function == "shop::Shelf<int>::stock(int)"
    assert (method.file, method.line) == place("loader.cc", "stock")
    assert re.match(r"main::.*lambda.*operator\(\)", caller.function)
    assert (caller.file, caller.line) == place("loader.cc", "lambda")


def test_inlined_system_headers_are_not_the_users(loaded_once):
    *library, own = loaded_once[4]
    assert len(library) > 2 and all(frame.flags == LIBRARY for frame in library)
    assert (own.file, own.line, own.flags) == (*place("loader.cc", "vector"), 0)


def test_loading_unloading_throwing_and_forking_at_once(tmp_path):
    stacks = loader(tmp_path, "storm")
    for number, name in enumerate(LIBRARIES, 1):
        seen = [functions(frames)[:3] for frames in stacks.marked[number]]
        assert seen == [[name, "entry", "visit(char const*, int)"]] * 300
    assert len(stacks.marked[3]) > 10
    assert {frames[0].function for frames in stacks.marked[3]} == {"shop::Shelf<int>::stock(int)"}


def run_with_libraries(folder, script):
    build_libraries(folder)
    prelude = f"""if 1:
        import ctypes, _ctypes, os, shutil
        first, second = {[f"./{name}.so" for name in LIBRARIES]}
        def visit(library, number):
            library.entry(number)
            _ctypes.dlclose(library._handle)
    """
    return Stacks(folder, sys.executable, "-c", prelude + script)


def test_library_rewritten_in_place(tmp_path):
    script = """
        for number, source in enumerate([first, second, first], 1):
            shutil.copyfile(source, "same.so")
            visit(ctypes.CDLL("./same.so"), number)
    """
    stacks = run_with_libraries(tmp_path, script)
    assert [stacks[number][0].function for number in (1, 2, 3)] == [*LIBRARIES, LIBRARIES[0]]


@pytest.mark.parametrize("forks", [False, True])
def test_libraries_unloaded_past_the_hook(tmp_path, forks):
    """libc's own dlclose, as libc itself and a library opened with RTLD_DEEPBIND call it."""
    script = f"""
        if {forks} and os.fork():
            os._exit(os.wait()[1])
        unload = ctypes.CDLL("libc.so.6").dlclose
        entries = set()
        for number, path in enumerate([first, second, first], 1):
            library = ctypes.CDLL(path)
            entries.add(ctypes.cast(library.entry, ctypes.c_void_p).value >> 12)
            exec("\\n" * number + "library.entry(number)")  # a new stack each time
            unload(ctypes.c_void_p(library._handle))
        assert len(entries) == 1
    """
    stacks = run_with_libraries(tmp_path, script)
    assert [stacks[number][0].function for number in (1, 2, 3)] == [*LIBRARIES, LIBRARIES[0]]


def test_a_load_does_not_wait_for_a_thread_that_lists_the_libraries(memscope, tmp_path):
    """That thread holds the lock of the list, and waits for the one that dlopen holds."""
    (tmp_path / "first.c").write_text("""
        #include <dlfcn.h>
        #include <link.h>
        #include <pthread.h>
        #include <unistd.h>
        static int describe(struct dl_phdr_info *info, size_t size, void *unused)
        { return dladdr(info->dlpi_phdr, &(Dl_info){0}); }
        static void *list(void *unused) { dl_iterate_phdr(describe, 0); return 0; }
        pthread_t lister;
        __attribute__((constructor)) static void start(void)
        { pthread_create(&lister, 0, list, 0); usleep(50000); }
    """)
    (tmp_path / "second.c").write_text("extern long lister; long *user = &lister;")
    flags = ["-shared", "-fPIC", "-pthread", "-D_GNU_SOURCE"]
    first = compile_c(tmp_path / "first.so", *flags, tmp_path / "first.c")
    second = compile_c(tmp_path / "second.so", *flags, tmp_path / "second.c", first)
    script = f"import ctypes; ctypes.CDLL({str(second)!r}); print('done')"
    assert memscope("--", sys.executable, "-c", script, timeout=30).stdout == "done\n"


def test_library_without_a_path(tmp_path):
    script = """
        held = os.memfd_create("library")
        os.write(held, open(first, "rb").read())
        visit(ctypes.CDLL(f"/proc/self/fd/{held}"), 1)
        library = ctypes.CDLL(second)
        os.chdir("/")
        visit(library, 2)
    """
    stacks = run_with_libraries(tmp_path, script)
    assert [stacks[number][0].function for number in (1, 2)] == LIBRARIES


def test_replaced_library_never_lends_its_names(tmp_path):
    script = """
        library = ctypes.CDLL(first)
        os.rename(second, first)
        visit(library, 1)
    """
    stacks = run_with_libraries(tmp_path, script)
    # Only a privileged user can open a file through its mapping.
    lost = any("deleted or replaced" in notice for notice in stacks.notices["symbols"])
    assert stacks[1][0].function == ("" if lost else "first")
