"""The cache never answers differently from NVRTC."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from kernels import ARCH, BF16, FP16, PLAIN, TYPO, kernel

from devtools.sandbox import read_journal
from devtools.store import ROOT

VERSIONS = ["11.8", "12.6", "13.0", "13.5"]
USES_VALUE = '#include "value.h"\n' + kernel("*out = VALUE;")
SETTLED = 2.1


@pytest.fixture
def cached(box):
    """Compiles with the cache and without, requires the same answers, and returns the cache's state."""

    def run(library, source, options, step=None, env=None, **more):
        expected = box.compile(library, source, options, step, env=env, **more)
        got = box.compile(
            library, source, options, step, env={"CUGUARD_CACHE": box.folder / "cache", **(env or {})}, **more
        )
        assert got.steps == expected.steps and got.rules == expected.rules
        run.last = got
        return got.records[0]["cache"]["state"]

    return run


def edit_in_place(file, text):
    before = file.stat()
    file.write_text(text)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def relink(box):
    (box.folder / "second/value.h").unlink()
    (box.folder / "second/value.h").symlink_to(box.write("other.h", "#define VALUE 2\n"))


CHANGES = {
    "edited with its size and time kept": lambda box: edit_in_place(box.folder / "real.h", "#define VALUE 2\n"),
    "shadowed by an earlier folder": lambda box: box.write("first/value.h", "#define VALUE 2\n"),
    "shadowed in the working directory": lambda box: box.write("work/value.h", "#define VALUE 2\n"),
    "deleted": lambda box: (box.folder / "real.h").unlink(),
    "re-linked": relink,
}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("settled", [False, True], ids=["fresh", "settled"])
def test_a_header_that_is(change, settled, version, cached, box, toolkit):
    (box.place("second") / "value.h").symlink_to(box.write("real.h", "#define VALUE 1\n"))
    time.sleep(SETTLED * settled)

    def state():
        return cached(
            toolkit(version).nvrtc, USES_VALUE, [f"-I{box.folder}/first", "-I../second"], cwd=box.place("work")
        )

    assert [state(), state()] == ["miss", "hit"]
    CHANGES[change](box)
    assert state() == "miss"


@pytest.mark.parametrize("version", VERSIONS)
def test_each_input_counts(version, cached, toolkit):
    source = "#include <h.h>\ntemplate <int n> __global__ void k(float* p) { *p = n * H * X / p[1] + p[2] * p[3]; }"
    base = {"options": [ARCH, "-DX=1"], "headers": {"h.h": "#define H 1"}, "names": ["k<1>", "k<2>"]}
    variations = [{}, {"source": source + " "}, {"headers": {"h.h": "#define H 2"}}, {"names": ["k<2>", "k<1>"]}]
    options = [["-DX=1", ARCH], [ARCH, "-DX=2"], ["-arch=compute_80", "-DX=1"]]
    options += [
        [ARCH, "-DX=1", flag] for flag in ("--use_fast_math", "--fmad=false", "-lineinfo", "-dlto", "-rdc=true")
    ]
    for variation in [*variations, *({"options": each} for each in options)]:
        assert [cached(toolkit(version).nvrtc, source, [], base | variation) for _ in range(2)] == ["miss", "hit"], (
            variation
        )
    assert cached(toolkit(version).nvrtc, source, [], base, env={"CUGUARD_MODE": "strict"}) == "miss"


def test_optix_ir_is_served(cached, toolkit):
    assert [cached(toolkit("12.6").nvrtc, PLAIN, ["--optix-ir"]) for _ in range(2)] == ["miss", "hit"]
    assert cached.last.image("OptiXIR")


def test_nvrtc_counts_by_its_content(cached, box, toolkit):
    def install(version, folder):
        for file in (toolkit(version).nvrtc, toolkit(version).builtins):
            shutil.copyfile(file, box.place(folder) / file.name)
        return box.folder / folder / "libnvrtc.so.12"

    library = install("12.4", "lib")
    time.sleep(SETTLED)
    assert [cached(library, PLAIN, []), cached(install("12.4", "elsewhere"), PLAIN, [])] == ["miss", "hit"]
    assert cached(install("12.6", "lib"), PLAIN, []) == "miss"
    with open(box.folder / "lib" / toolkit("12.6").builtins.name, "ab") as builtins:
        builtins.write(b"changed")
    assert cached(library, PLAIN, []) == "miss"


def test_nvrtc_replaced_after_it_was_loaded_is_not_cached(box, toolkit):
    library = box.place("lib", toolkit("12.4").nvrtc, toolkit("12.4").builtins) / "libnvrtc.so.12"
    program = "import os, shutil, sys; from devtools import client; nvrtc = client.load(sys.argv[1]); "
    program += "os.remove(sys.argv[1]); shutil.copy(sys.argv[2], sys.argv[1]); client.Program(nvrtc, '').compile([])"
    run = box.python(program, library, toolkit("12.6").nvrtc, env={"CUGUARD_CACHE": "cache"})
    assert run.record["cache"] == {"state": "bypass", "reason": "NVRTC's file has changed since it was loaded"}


NAMED = {
    "nothing": (PLAIN, [], "hit", "hit"),
    "toolkit headers": (FP16, [], "hit", "hit"),
    "a warning": (kernel("int unused;"), [], "hit", "miss"),
    "an anonymous namespace": ("namespace { __device__ int z; }\n" + kernel("*out = z++;"), [], "hit", "miss"),
    "assert": (kernel("assert(out);"), [], "miss", "miss"),
    "the length of __FILE__": (kernel("*out = sizeof __FILE__;"), [], "miss", "miss"),
    "a header's macro": (kernel("*out = LENGTH;", "length.h"), [], "miss", "miss"),
    "a header's macro that is not used": (kernel("*out = 1;", "length.h"), [], "hit", "hit"),
    "an option's macro": (kernel("*out = sizeof NAME;"), ["-DNAME=__FILE__"], "miss", "miss"),
    "a default argument": (kernel("constexpr char c = third(); *out = c;", "caller.h"), ["-std=c++17"], "miss", "miss"),
    "-lineinfo": (PLAIN, ["-lineinfo"], "miss", "miss"),
}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("through", NAMED)
def test_the_program_s_name_counts_only_where_it_reaches(through, version, cached, box, toolkit):
    source, options, in_other_folder, under_other_name = NAMED[through]
    own = box.write("own/length.h", "#define NAME __FILE__\n#define LENGTH \\\n sizeof(NAME)\n").parent

    caller = "#if __CUDACC_VER_MAJOR__ < 13\n#define third() __FILE__[2]\n#else\n#define HERE __builtin_FILE()\n"
    box.write(
        "own/caller.h", caller + "__device__ constexpr char third(const char* s = HERE) { return s[2]; }\n#endif\n"
    )

    def state(name, cwd="work"):
        flags = [ARCH, f"-I{own}", *toolkit(version).flags, *options]
        return cached(toolkit(version).nvrtc, source, flags, {"name": name}, cwd=box.place(cwd))

    assert [state("/gone/tmpa/kern.cu"), state("/gone/tmpa/kern.cu")] == ["miss", "hit"]
    assert state("/gone/tmpa/kern.cu", cwd="elsewhere") == ("miss" if "-lineinfo" in options else "hit")
    assert [state("/gone/tmp_b/kern.cu"), state("/gone/tmpa/other.cu")] == [in_other_folder, under_other_name]
    assert state("kern.cu") == in_other_folder


@pytest.mark.parametrize("version", VERSIONS)
def test_a_header_beside_the_source_or_in_the_working_directory_is_found(version, cached, box, toolkit):
    include = box.write("include/value.h", "#define VALUE 1\n").parent
    box.write("b/value.h", "#define VALUE 2\n")
    box.write("c/value.h", "#define VALUE 3\n")
    places = [(f"{box.folder}/{folder}/k.cu", "work") for folder in "abc"] + [("k.cu", folder) for folder in "abc"]
    for name, cwd in [*places, ("../c/k.cu", "a"), ("../b/k.cu", "a")]:
        states = [
            cached(toolkit(version).nvrtc, USES_VALUE, [f"-I{include}"], {"name": name}, cwd=box.place(cwd))
            for _ in "12"
        ]
        assert states[1] == "hit"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_link_and_a_copy_differ_under_pragma_once(version, cached, box, toolkit):
    once = box.write("include/a.h", "#pragma once\n#ifdef V\n#undef V\n#define V 2\n#else\n#define V 1\n#endif\n")
    (box.folder / "include/b.h").symlink_to(once)
    arguments = toolkit(version).nvrtc, kernel("*out = V;", "a.h", "b.h"), [f"-I{once.parent}"]
    assert cached(*arguments) == "miss"
    box.write("include/b.h", once.read_text())
    assert cached(*arguments) == "miss"


@pytest.mark.parametrize(
    ("source", "options", "env", "state", "reason"),
    [
        (kernel("*out = sizeof __TIME__;"), [], {}, "bypass", "date or time"),
        (kernel("", "dated.h"), ["-I."], {}, "miss", "date or time"),
        (PLAIN, ["-pch"], {}, "bypass", "-pch"),
        (PLAIN, ["--time=times.csv"], {}, "bypass", "--time"),
        (PLAIN, ["--fdevice-time-trace=trace"], {}, "bypass", "trace"),
        (PLAIN, ["--brand-new"], {}, "bypass", "is unknown"),
        (PLAIN, [], {"CUGUARD_MODE": "observe"}, "bypass", "observe"),
        (TYPO, [], {}, "miss", "failed"),
    ],
)
def test_what_is_not_stored_says_why(source, options, env, state, reason, box, toolkit):
    box.write("dated.h", "#define BUILT __DATE__\n")
    used = box.compile(toolkit("13.0").nvrtc, source, options, env={"CUGUARD_CACHE": "cache", **env}).record["cache"]
    assert used["state"] == state and reason in used["reason"] and not list(box.folder.glob("cache/*/entries/*/*"))


def test_a_header_that_changes_during_the_compile_is_not_stored(box, toolkit):
    program = """
import itertools, os, sys, threading
from devtools import client
header, program = os.open("value.h", os.O_WRONLY), client.Program(client.load(sys.argv[1]), sys.argv[2])
compiling = threading.Thread(target=program.compile, args=[[]])
compiling.start()
for count in itertools.takewhile(lambda _: compiling.is_alive(), itertools.count(10**8)):
    os.pwrite(header, b"#define VALUE %d\\n" % count, 0)
"""
    box.write("value.h", "#define VALUE 100000000\n")
    run = box.python(program, toolkit("12.4").nvrtc, USES_VALUE, env={"CUGUARD_CACHE": "cache"})
    assert run.record["cache"]["reason"] == "a header changed during the compile"


def test_a_program_compiled_again_after_a_hit_is_as_it_would_be(cached, toolkit):
    again = {"then_options": ["-arch=compute_80"]}
    assert [cached(toolkit("12.6").nvrtc, PLAIN, [ARCH], again) for _ in range(2)] == ["miss", "hit"]


def test_a_repair_is_served_with_its_findings_until_a_better_one_exists(cached, box, toolkit, alone):
    arguments = alone("11.8"), BF16, [ARCH, toolkit("12.1").flags[0]]
    env = {"CUDA_HOME": box.place("cuda")}
    assert [cached(*arguments, env=env) for _ in range(2)] == ["miss", "hit"]
    assert "repaired k.cu [nv-target]" in cached.last.stderr and "NV_IS_DEVICE" in cached.last.record["log"]
    box.place("cuda/include", toolkit("11.8").includes[0])
    assert cached(*arguments, env=env) == "miss" and cached.last.rules == ["header-mismatch"]


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-9] + b"x" + data[-8:], lambda _: b""])
def test_a_damaged_file_is_a_miss(damage, cached, box, toolkit):
    assert cached(toolkit("12.4").nvrtc, PLAIN, []) == "miss"
    for file in filter(os.path.isfile, (box.folder / "cache").rglob("*")):
        file.write_bytes(damage(file.read_bytes()))
    assert [cached(toolkit("12.4").nvrtc, PLAIN, []) for _ in range(2)] == ["miss", "hit"] and cached.last.stderr == ""


def test_the_folder_is_private_unless_it_is_declared_shared(cached, box, toolkit):
    arguments, folder = (toolkit("12.4").nvrtc, PLAIN, []), box.folder / "cache"
    assert cached(*arguments) == "miss"
    assert all(path.stat().st_mode & 0o077 == 0 for path in [folder, *folder.rglob("*")])
    folder.chmod(0o777)
    assert cached(*arguments) == "bypass" and "another user can write" in cached.last.stderr
    assert cached(*arguments, env={"CUGUARD_CACHE_MODE": "shared"}) == "hit"


def test_read_only_serves_and_writes_nothing(cached, box, toolkit):
    def snapshot():
        return {path: path.stat().st_ctime_ns for path in (box.folder / "cache").rglob("*")}

    cached(toolkit("12.4").nvrtc, PLAIN, [])
    before, env = snapshot(), {"CUGUARD_CACHE_MODE": "read-only"}
    assert [cached(toolkit("12.4").nvrtc, source, [], env=env) for source in (PLAIN, "", "")] == ["hit", "miss", "miss"]
    assert snapshot() == before


def test_the_least_recently_used_go_first_and_the_commands_see_it(box, toolkit, cuguard):
    env = {"CUGUARD_CACHE": box.folder / "cache", "CUGUARD_CACHE_SIZE": "40KiB"}
    sources = [source for n in range(20) for source in (PLAIN, kernel(f"*out = {n};"))]
    run = box.compile_all(toolkit("12.6").nvrtc, [{"source": source} for source in sources], env=env)
    assert [record["cache"]["state"] for record in run.records[2::2]] == ["hit"] * 19
    shutil.copytree(box.journal, box.folder / "kept")
    assert "Cache: 19 hits, 21 misses" in cuguard("report", "kept").stdout

    def command(*arguments):
        return json.loads(cuguard("cache", *arguments, "--json", env=env).stdout)

    assert 20 << 10 < command("stats")["bytes"] <= 40 << 10
    assert 0 < command("prune", "--size", "17KiB")["bytes"] <= 16 << 10
    assert (command("clear")["entries"], list(box.folder.glob("cache/*/entries/*"))) == (0, [])


def start(box, toolkit, sources, **env):
    job = box.write(
        "job.json", json.dumps({"library": str(toolkit("12.6").nvrtc), "steps": [{"source": s} for s in sources]})
    )
    with open(job) as stdin:
        command, environment = (
            [sys.executable, ROOT / "devtools/client.py"],
            box.environment(CUGUARD_CACHE="cache", **env),
        )
        return subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, env=environment, cwd=box.folder)


def test_sixteen_cold_processes_compile_each_kernel_once(box, toolkit):
    children = [start(box, toolkit, [kernel(f"*out = {n};") for n in range(20)]) for _ in range(16)]
    assert len({child.communicate()[0] for child in children}) == 1
    states = [record["cache"]["state"] for record in read_journal(box.journal)]
    assert (states.count("miss"), states.count("hit")) == (20, 300)


def holds(process, file):
    return str(file) in subprocess.run(["ls", "-l", f"/proc/{process.pid}/fd"], capture_output=True, text=True).stdout


def test_a_killed_holder_hangs_nobody(box, toolkit):
    slow = kernel("\n".join(f"out[{n}] = sinf(out[{n + 1}]);" for n in range(300)))
    holder = start(box, toolkit, [slow])
    while not list(box.folder.glob("cache/*/locks/*")):
        assert holder.poll() is None
        time.sleep(0.002)
    (lock,) = box.folder.glob("cache/*/locks/*")
    while f" {holder.pid} " not in Path("/proc/locks").read_text():
        time.sleep(0.001)
    holder.send_signal(signal.SIGSTOP)
    waiter = start(box, toolkit, [slow])
    while not (holds(waiter, lock) and "nanosleep" in Path(f"/proc/{waiter.pid}/wchan").read_text()):
        assert waiter.poll() is None, "it did not wait for the holder"
        time.sleep(0.002)
    holder.kill()
    holder.communicate()
    assert json.loads(waiter.communicate(timeout=50)[0])[0]["result"] == 0


def test_a_file_system_without_locks_hangs_nobody(box, toolkit):
    def traced(*flags):
        program = "import sys; from devtools import client; client.Program(client.load(sys.argv[1]), '').compile([])"
        command = "strace", "-o", "trace", *flags, sys.executable, "-c", program, toolkit("12.4").nvrtc
        return box.run(*command, env={"CUGUARD_CACHE": "cache"}).record, (box.folder / "trace").read_text()

    lock = re.search(r'"([^"]*/locks/\w+)"', traced("-e", "trace=openat")[1])[1]
    shutil.rmtree(box.folder / "cache")
    record, trace = traced("-P", lock, "-e", "inject=fcntl:error=ENOLCK")
    assert trace.count("F_SETLK") == trace.count("INJECTED") == 1 and record["cache"]["stored"]
