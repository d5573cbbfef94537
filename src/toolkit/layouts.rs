//! Where each kind of install keeps its headers.

use std::path::{Path, PathBuf};

pub struct Layout {
    pub name: &'static str,
    /// From the root to the install. A `*` matches within one name.
    pub base: &'static str,
    /// From the install to the runtime headers, whose version is the toolkit's.
    pub runtime: &'static str,
    /// From the install to its other include folders.
    pub others: &'static [&'static str],
}

const fn whole(name: &'static str, base: &'static str) -> Layout {
    Layout { name, base, runtime: "include", others: &["include/cccl"] }
}

/// The wheels of CUDA 11 and 12 each have a folder of their own.
const fn wheels(base: &'static str) -> Layout {
    const OTHERS: &[&str] = &[
        "cuda_nvcc/include",
        "cuda_cccl/include",
        "curand/include",
        "cublas/include",
        "cufft/include",
        "cusparse/include",
        "cusolver/include",
        "cuda_nvrtc/include",
    ];
    Layout { name: "pip", base, runtime: "cuda_runtime/include", others: OTHERS }
}

pub const LAYOUTS: &[Layout] = &[
    wheels(""),
    wheels("nvidia"),
    whole("pip", "cu1*"),
    whole("pip", "nvidia/cu1*"),
    whole(
        "conda or NVIDIA",
        if cfg!(target_arch = "aarch64") { "targets/sbsa-linux" } else { "targets/x86_64-linux" },
    ),
    whole(
        "conda or NVIDIA",
        if cfg!(target_arch = "aarch64") { "targets/aarch64-linux" } else { "targets/x86_64-linux" },
    ),
    whole("prefix", ""),
    Layout { name: "include folder", base: "", runtime: "", others: &["cccl"] },
    wheels("lib/python3*/site-packages/nvidia"),
    whole("pip", "lib/python3*/site-packages/nvidia/cu1*"),
];

/// Debian keeps the headers in `/usr/include`, beside the C library's.
pub const SYSTEM_ROOTS: &[&str] =
    &["/usr/local/cuda*", "/opt/cuda*", "/opt/nvidia/hpc_sdk/*/*/cuda/*", "/usr/lib/cuda", "/usr"];

/// From an install to the folders that may hold its libraries.
pub const LIBRARY_FOLDERS: &[&str] =
    &["", "lib", "lib64", "lib/*-linux-gnu", "cuda_nvrtc/lib", "cuda_runtime/lib", "nvjitlink/lib"];

/// `cuguard fetch` makes a folder for each release, by default in this folder of the guard's own.
pub const FETCH_FOLDER: &str = "toolkits";
pub const FETCHED: &str = "cuda-1*";

/// The HPC SDK keeps cuRAND and its kin in `math_libs/12.4`, a twin of `cuda/12.4`.
pub fn math_libraries_beside(include: &Path) -> Option<PathBuf> {
    let cuda = include.ancestors().skip(2).take(3).find(|folder| folder.ends_with("cuda"))?;
    Some(cuda.with_file_name("math_libs").join(include.strip_prefix(cuda).ok()?))
}
