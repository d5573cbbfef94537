"""Lists of targets of which nvcc has dropped some."""

import json
import re
import shutil

import pytest

from devtools import compilers

SHOWS_TARGETS = """
#define TEXT(...) #__VA_ARGS__
#define EXPANDED(...) TEXT(__VA_ARGS__)
__device__ char targets[] = "list " EXPANDED(__CUDA_ARCH_LIST__);
__global__ void k(int* out) { *out = __CUDA_ARCH__ + targets[*out]; }
"""
ASSUMED = {"CUGUARD_ASSUME": "arch-too-old"}


def gencode(*pairs):
    """`50:sm_50` is short for `-gencode arch=compute_50,code=sm_50`."""
    return [word for pair in pairs for word in ("-gencode", "arch=compute_" + pair.replace(":", ",code="))]


@pytest.fixture
def fatbin(nvcc, box):
    """Compiles k.cu, and returns the run and its fatbin, which is None after a failure."""
    box.write("k.cu", SHOWS_TARGETS)

    def run(*flags, **options):
        output = box.folder / "k.fatbin"
        output.unlink(missing_ok=True)
        finished = box.run(nvcc, *flags, "--no-compress", "-fatbin", "k.cu", **options)
        return finished, output.read_bytes() if finished.status == 0 else None

    return run


@pytest.mark.parametrize(
    ("listed", "by_hand"),
    [
        (gencode("35:sm_35", "50:sm_50", "70:sm_70", "80:sm_80"), gencode("80:sm_80")),
        (gencode('60:"sm_60,compute_60"', "80:sm_80"), gencode("80:sm_80", "80:compute_80")),
        (
            [f"--generate-code=arch=compute_{number},code=[compute_{number},sm_{number}]" for number in (52, 86)],
            gencode("86:[compute_86,sm_86]"),
        ),
        (["-arch=sm_50", *gencode("80:sm_80", "90a:sm_90a")], gencode("80:sm_80", "90a:sm_90a", "80:compute_80")),
        (gencode("70:compute_70", "90a:sm_90a"), gencode("90a:sm_90a", "90:compute_90")),
        (["-arch=compute_50", "-code=sm_50,sm_52", *gencode("80:sm_80")], gencode("80:sm_80")),
        (
            gencode("70:compute_70", "80:sm_80", "120:compute_120"),
            gencode("80:sm_80", "120:compute_120", "80:compute_80"),
        ),
        (["-arch=compute_75", "-code=sm_70,sm_80"], gencode("75:sm_80")),
    ],
)
def test_one_retry_gives_the_code_of_the_shorter_list(listed, by_hand, fatbin):
    run, code = fatbin(*listed)
    assert (run.record["outcome"], run.rules, len(run.record["retries"])) == ("repaired", ["arch-too-old"], 1)
    assert code == fatbin(*by_hand, guarded=False)[1]


def test_targets_in_a_response_file_and_a_variable(fatbin, box):
    box.write("flags", " ".join(gencode("50:sm_50", "80:sm_80")))
    run, code = fatbin("-optf", "flags", env={"NVCC_APPEND_FLAGS": " ".join(gencode("61:sm_61"))})
    assert run.status == 0 and code == fatbin(*gencode("80:sm_80"), guarded=False)[1]
    assert "5.0, 5.2, 6.1 are lost" in run.said and "12.9 or earlier" in run.said


def test_code_that_needs_its_suffix_does_without_ptx(fatbin, box):
    fence = '#if __CUDA_ARCH__ == 900\nasm volatile("wgmma.fence.sync.aligned;");\n#endif\n'
    box.write("k.cu", "__global__ void k() {\n" + fence + "}")
    run, code = fatbin(*gencode("70:compute_70", "90a:sm_90a"))
    assert run.status == 0 and code == fatbin(*gencode("90a:sm_90a"), guarded=False)[1] and "12.0" in run.said


def test_separate_compiles_and_their_links_agree(nvcc, box):
    box.write("a.cu", "__device__ int f() { return 1; }")
    box.write("b.cu", "__device__ int f(); __global__ void k(int* out) { *out = f(); } int main() {}")
    targets = [*gencode("50:[sm_50,compute_50]", "80:sm_80"), f"-L{nvcc.parents[1]}/lib"]
    for step in ("-dc a.cu", "-dc b.cu", "-dlink a.o b.o", "a.o b.o"):
        run = box.run(nvcc, *targets, *step.split())
        assert (run.status, run.rules) == (0, ["arch-too-old"]), run.stderr
    assert (box.folder / "a_dlink.o").exists() and box.run("./a.out", guarded=False).status == 0


@pytest.mark.parametrize(
    ("listed", "raised"),
    [
        (["-arch=sm_50"], ["-arch=sm_75"]),
        (gencode("50:sm_50", "61:[sm_61,compute_61]"), gencode("75:sm_75", "75:compute_75")),
        (gencode("60:sm_80", "90:sm_90"), gencode("75:sm_80", "90:sm_90")),
    ],
)
def test_a_target_is_raised_only_when_that_is_assumed(listed, raised, fatbin):
    run, code = fatbin(*listed)
    assert code is None and "CUGUARD_ASSUME=arch-too-old" in run.said and "in step" in run.said
    run, code = fatbin(*listed, env=ASSUMED)
    assert run.status == 0 and code == fatbin(*raised, guarded=False)[1]


def test_a_probe_fails_as_it_does_without_the_guard(nvcc, box):
    box.write("conftest.cu", SHOWS_TARGETS)
    run = box.run(nvcc, *gencode("50:sm_50", "80:sm_80"), "-c", "conftest.cu", env=ASSUMED)
    assert (run.status, run.rules, run.record["retries"]) == (1, ["arch-too-old"], [])


def test_an_older_cuda_is_advised_only_if_it_takes_the_whole_list(nvcc, box, cuguard):
    for newest, is_advised in [("90:sm_90", True), ("110a:sm_110a", False)]:
        command = [str(nvcc), *gencode("50:sm_50", newest), "-c", "k.cu"]
        log = " ".join(command) + "\n" + box.run(*command, guarded=False).stderr
        (finding,) = json.loads(cuguard("explain", "--json", input=log).stdout)["findings"]
        for advice in (finding["advice"], box.run(*command).said):
            assert "TORCH_CUDA_ARCH_LIST" in advice and ("12.9 or earlier" in advice) == is_advised


@pytest.mark.parametrize(
    ("guarded", "advised"),
    [(True, 'TORCH_CUDA_ARCH_LIST="7.5+PTX"'), (False, "CUDA 13.0 and later have dropped compute_50 too")],
)
def test_explain_does_not_lead_from_one_dropped_target_to_the_next(guarded, advised, sources, nvcc, box, cuguard):
    command = str(nvcc), "-arch=sm_35", "-c", "k.cu"
    log = " ".join(command) + "\n" + box.run(*command, guarded=guarded).stderr
    (finding,) = json.loads(cuguard("explain", "--json", input=log).stdout)["findings"]
    assert advised in finding["advice"]


def test_cmake_builds_with_the_advised_list(sources, box):
    nvcc = compilers.nvcc("12.4")
    said = box.run(nvcc, *gencode("35:compute_35", "70:sm_70", "80:sm_80"), "-c", "k.cu").said
    assert 'TORCH_CUDA_ARCH_LIST="7.0+PTX;8.0+PTX"' in said
    setting = re.search(r'-DCMAKE_CUDA_ARCHITECTURES="[^"]*"', said)[0].replace('"', "")
    box.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p CUDA)\nadd_library(p k.cu)\n")
    cmake = shutil.which("cmake")
    assert box.run(cmake, "-B", "build", f"-DCMAKE_CUDA_COMPILER={nvcc}", setting, guarded=False).status == 0
    built = box.run(cmake, "--build", "build")
    codes = re.findall(r"code=\[(.*?)\]", " ".join(built.record["options"]))
    assert (built.record["outcome"], codes) == ("ok", ["compute_70,sm_70", "compute_80,sm_80"])


def test_the_advice_asks_only_for_gpus_beyond_the_raised_list(nvcc, box):
    run = box.run(nvcc, "-c", "k.cu", "-arch=compute_60", "-code=sm_60,sm_80")
    assert "for a GPU newer than 8.0, list that GPU too" in run.said
