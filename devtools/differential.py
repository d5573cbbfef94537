"""Makes random changes around a compile, and compares each hit of the cache with bare NVRTC.

python -m devtools.differential --steps 10000 12.6 13.0
"""

import argparse
import os
import random
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .sandbox import Json, Sandbox
from .store import toolkit

FOLDERS = ["one", "two", "one/inner", "work", "work/sub", "another"]
HEADERS = ["a.h", "b.h", "sub/a.h"]
TEXTS = [
    *(f"#undef V\n#define V {value}\n" for value in (1, 2, "sizeof __FILE__", "__LINE__")),
    "#pragma once\n#ifdef V\n#undef V\n#define V 4\n#else\n#define V 5\n#endif\n",
    '#ifndef DEEP\n#define DEEP\n#include "b.h"\n#endif\n',
    "#ifndef DEEP\n#define DEEP\n#include <sub/a.h>\n#endif\n",
    '#if __has_include("b.h")\n#undef V\n#define V 6\n#endif\n',
    "#define V 7\n#define V 8\n",
    "#ifndef OWN\n#define OWN\nenum { own = sizeof __FILE__ };\n#undef V\n#define V own\n#endif\n",
    "#ifndef BASE\n#define BASE\nenum { base = sizeof __BASE_FILE__ };\n#undef V\n#define V base\n#endif\n",
    "#ifndef F\n#define F\n__device__ int f(int x) { assert(x); return x; }\n#undef V\n#define V f(*out)\n#endif\n",
    "// __FILE__ and __builtin_FILE\n",
]
INCLUDES = ['#include "a.h"\n', "#include <a.h>\n#include <b.h>\n", '#include "sub/a.h"\n', ""]
BODIES = ["", "", "int unused;", "assert(out);", "out[1] = sizeof __FILE__;"]
FLAGS = ["-DV=9", "-lineinfo", "-G", "-dlto", "-rdc=true", "--use_fast_math", "--pre-include=b.h", "-w"]
VARIABLES = ["HOME", "TMPDIR", "VIRTUAL_ENV", "PWD", "CPATH", "LANG", "SOURCE_DATE_EPOCH"]


class World:
    """The files and the arguments of a compile."""

    def __init__(self, folder: Path, seed: int):
        self.folder, self.random, self.home = folder, random.Random(seed), folder / "home"
        self.include, self.body, self.name, self.cwd = INCLUDES[0], "", "k.cu", "work"
        self.roots, self.flags = ["{}/one", "{}/two"], list[str]()
        self.variables, self.in_memory = dict[str, str](), dict[str, str]()
        for folder_name in FOLDERS:
            (self.home / folder_name / "sub").mkdir(parents=True, exist_ok=True)
        for header in HEADERS:
            (self.home / "two" / header).write_text(TEXTS[0])

    def any_header(self) -> Path:
        return self.home / self.random.choice(FOLDERS) / self.random.choice(HEADERS)

    def edit(self) -> None:
        header = self.any_header()
        before = header.stat() if header.exists() else None
        if not before:
            header.unlink(missing_ok=True)
        header.write_text(self.random.choice(TEXTS))
        if before:
            os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))

    def delete(self) -> None:
        self.any_header().unlink(missing_ok=True)

    def link(self) -> None:
        header, target = self.any_header(), self.any_header()
        if target.is_file() and target.resolve() != header and target != header:
            target = target.resolve()
            header.unlink(missing_ok=True)
            header.symlink_to(os.path.relpath(target, header.parent))

    def touch(self) -> None:
        if (header := self.any_header()).exists():
            os.utime(header, (self.random.randrange(3),) * 2)

    def move(self) -> None:
        self.home = self.home.rename(self.folder / self.random.choice(["home", "other", "a longer one"]))

    def choose_roots(self) -> None:
        spellings = ["{}/one", "{}/two", "{}/two/", "{}/one/inner", "{}/work", "{}/gone", "{}/one/../two", ".", "sub"]
        self.roots = [*self.random.choices(spellings, k=self.random.randrange(3)), "{}/two"]

    def choose_name(self) -> None:
        self.name = self.random.choice(["", "{}/one/", "{}/another/", "/gone/", "sub/"]) + self.random.choice(
            ["k.cu", "n.cu"]
        )

    def choose_cwd(self) -> None:
        self.cwd = self.random.choice(FOLDERS)

    def choose_flags(self) -> None:
        self.flags = self.random.sample(FLAGS, self.random.choice([0, 0, 1]))

    def choose_source(self) -> None:
        self.include, self.body = self.random.choice(INCLUDES), self.random.choice(BODIES)

    def choose_variables(self) -> None:
        self.variables = {self.random.choice(VARIABLES): "{}/" + self.random.choice(FOLDERS)}

    def choose_in_memory(self) -> None:
        self.in_memory = self.random.choice([{}, {}, {self.random.choice(HEADERS): self.random.choice(TEXTS)}])

    def change(self) -> None:
        of_the_key = [self.choose_roots, self.choose_flags, self.choose_source, self.choose_in_memory]
        others = [self.edit, self.edit, self.delete, self.delete, self.link, self.touch, self.move]
        self.random.choice([*of_the_key, *[*others, self.choose_name, self.choose_cwd, self.choose_variables] * 4])()

    def step(self) -> Json:
        kernel = f'#ifndef V\n#define V 0\n#endif\nextern "C" __global__ void k(int* out) {{ *out = V; {self.body} }}\n'
        return {
            "source": self.include + kernel,
            "name": self.name.format(self.home),
            "options": ["-arch=sm_80", *(f"-I{root.format(self.home)}" for root in self.roots), *self.flags],
            "headers": self.in_memory,
            "cwd": self.home / self.cwd,
            "env": {name: value.format(self.home) for name, value in self.variables.items()},
        }


def run(box: Sandbox, library: Path, seed: int, steps: int) -> Counter[str]:
    """Counts the cache's states, and raises at a hit that differs from bare NVRTC's answer."""
    world, states = World(box.folder, seed), Counter[str]()
    env: Json = {"CUGUARD_CACHE": box.folder / "cache", "CUGUARD_LOG": "off", "CUGUARD_MODE": "strict"}
    with box.resident(library, True, **env) as guarded, box.resident(library, False) as bare:
        for number in range(steps):
            world.change()
            got = guarded.compile(step := world.step())
            states.update(got.states)
            if got.states == ["hit"]:
                (served,), (expected,) = got.steps, bare.compile(step).steps
                # Bare NVRTC 11 leaves the locale changed.
                if parts := [part for part in expected if part != "state_kept" and served[part] != expected[part]]:
                    raise AssertionError(f"{parts} differ at seed {seed}, step {number}: {step}\n{served}\n{expected}")
    return states


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000, help="in all, in runs of 250")
    parser.add_argument("releases", nargs="+", help="or paths of NVRTC")
    arguments = parser.parse_args()
    libraries = [Path(name) if "/" in name else toolkit(name).nvrtc for name in arguments.releases]

    def one(seed: int) -> Counter[str]:
        folder = Path(tempfile.mkdtemp())
        states = run(Sandbox(folder), libraries[seed % len(libraries)], seed, 250)
        shutil.rmtree(folder)
        return states

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        print(dict(sum(pool.map(one, range(arguments.steps // 250)), Counter[str]())), "and no hit differed")


if __name__ == "__main__":
    main()
