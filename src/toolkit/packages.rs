//! Which package each toolkit header comes in.

use super::{CCCL_MARKER, CRT_MARKER};
use crate::{cuda::version::Version, strings::matching::fits};

pub struct Package {
    /// The headers, as an `#include` spells them.
    headers: &'static str,
    /// One that every release of it has.
    pub marker: &'static str,
    /// Without the `-cu12` that wheels had up to CUDA 12.
    wheel: &'static str,
    conda: &'static str,
    /// The first CUDA major version whose wheel is numbered on its own.
    own_numbers_from: u32,
}

const NEVER: u32 = u32::MAX;

pub static NVRTC: Package = Package {
    headers: "nvrtc.h",
    marker: "nvrtc.h",
    wheel: "nvidia-cuda-nvrtc",
    conda: "cuda-nvrtc",
    own_numbers_from: NEVER,
};
pub static RUNTIME: Package = Package {
    headers: "cuda.h cuda_fp*.h cuda_fp*.hpp cuda_bf16.h* cuda_tf32.h cuda_tile.h cuda_runtime.h cuda_runtime_api.h \
              cuda_device_runtime_api.h cuda_awbarrier*.h cuda_pipeline*.h cuda_occupancy.h cuda_surface_types.h \
              cuda_texture_types.h cudaTypedefs.h cuComplex.h cooperative_groups.h cooperative_groups/* mma.h \
              builtin_types.h channel_descriptor.h common_functions.h device_atomic_functions.h* device_double_functions.h \
              device_functions.h device_launch_parameters.h device_types.h driver_functions.h driver_types.h host_config.h \
              host_defines.h library_types.h math_constants.h math_functions.h sm_2*.h sm_3*.h sm_6*.h surface_types.h \
              surface_functions.h surface_indirect_functions.h texture_types.h texture_fetch_functions.h \
              texture_indirect_functions.h vector_functions.h* vector_types.h",
    marker: "cuda_runtime_api.h",
    wheel: "nvidia-cuda-runtime",
    conda: "cuda-cudart-dev",
    own_numbers_from: NEVER,
};
pub static CRT: Package = Package {
    headers: "crt/*",
    marker: CRT_MARKER,
    wheel: "nvidia-cuda-crt",
    conda: "cuda-nvcc",
    own_numbers_from: NEVER,
};
pub static CCCL: Package = Package {
    headers: "cuda/* nv/* cub/* thrust/*",
    marker: CCCL_MARKER,
    wheel: "nvidia-cuda-cccl",
    conda: "cuda-cccl",
    own_numbers_from: 13,
};
static LIBRARIES: [Package; 5] = [
    Package {
        headers: "curand*.h",
        marker: "curand.h",
        wheel: "nvidia-curand",
        conda: "libcurand-dev",
        own_numbers_from: 0,
    },
    Package {
        headers: "cublas*.h",
        marker: "cublas.h",
        wheel: "nvidia-cublas",
        conda: "libcublas-dev",
        own_numbers_from: 0,
    },
    Package {
        headers: "cufft*.h",
        marker: "cufft.h",
        wheel: "nvidia-cufft",
        conda: "libcufft-dev",
        own_numbers_from: 0,
    },
    Package {
        headers: "cusparse*.h",
        marker: "cusparse.h",
        wheel: "nvidia-cusparse",
        conda: "libcusparse-dev",
        own_numbers_from: 0,
    },
    Package {
        headers: "cusolver*.h",
        marker: "cusolverDn.h",
        wheel: "nvidia-cusolver",
        conda: "libcusolver-dev",
        own_numbers_from: 0,
    },
];

impl Package {
    pub fn of(header: &str) -> Option<&'static Self> {
        // A project's own `cuda/kernel.cuh` is not CCCL's, whose public headers have no extension.
        if fits("cuda/*", header) && header.contains('.') && !fits("cuda/std/* cuda/__*", header) {
            return None;
        }
        [&RUNTIME, &CRT, &CCCL, &NVRTC]
            .into_iter()
            .chain(&LIBRARIES)
            .find(|package| fits(package.headers, header))
    }

    /// Whether a path in a log leads into one of the toolkit's packages.
    pub fn owns_file(path: &str) -> bool {
        let mut tails =
            std::iter::once(path).chain(path.match_indices('/').map(|(slash, _)| &path[slash + 1..]));
        tails.any(|tail| Self::of(tail).is_some())
    }

    pub fn is(&self, other: &'static Self) -> bool {
        std::ptr::eq(self, other)
    }

    /// Whether NVRTC 13.3 and later carry a copy of `header`.
    pub fn is_bundled(&self, header: &str) -> bool {
        [&RUNTIME, &CRT, &CCCL].iter().any(|package| self.is(package)) && header != "cuda.h"
    }

    pub fn pip_command(&self, cuda: Version) -> String {
        let wheel = match cuda.major {
            ..13 if self.is(&CRT) => format!("nvidia-cuda-nvcc-cu{}", cuda.major),
            ..13 => format!("{}-cu{}", self.wheel, cuda.major),
            _ => self.wheel.into(),
        };
        if cuda.major < self.own_numbers_from {
            return format!("pip install \"{wheel}=={cuda}.*\"");
        }
        // NVIDIA's meta-package pins each part to the release that it came with.
        let extra = self.wheel.trim_start_matches("nvidia-").trim_start_matches("cuda-");
        format!("pip install \"cuda-toolkit[{extra}]=={cuda}.*\" (it brings {wheel})")
    }

    pub fn install_advice(&self, cuda: Option<Version>) -> String {
        match cuda {
            Some(cuda) => {
                format!("{}, or conda install {} cuda-version={cuda}", self.pip_command(cuda), self.conda)
            }
            None => format!(
                "install {} (pip) or {} (conda), for the CUDA version of the compiler",
                self.wheel, self.conda
            ),
        }
    }
}

/// The folders of the packages above, and the headers of the toolkit's other packages.
const OTHER_ENTRIES: &str = "cooperative_groups crt cuda cub thrust nv cccl CL Openacc Openmp nvtx3 cuda*Typedefs.h cuda_*_interop.h \
    cudaEGL.h cudaGL.h cudaVDPAU.h cudaProfiler.h cuda_profiler_api.h cudart_platform.h cuda_stdint.h cuda_vdpau* cudalibxt.h \
    cudadebugger.h cudacoredump.h cudnn*.h cufile.h cupti*.h fatbinary_section.h generated_*.h device_double_functions.hpp \
    device_functions.hpp nccl*.h npp*.h nv_decode.h nvblas.h nvfunctional nvFatbin.h nvJitLink.h nvjpeg.h nvml.h nvperf*.h \
    nvPTXCompiler.h nvToolsExt*.h sm_2*.hpp sm_3*.hpp sm_6*.hpp sobol_direction_vectors.h __init__.py __pycache__";

/// Whether a name at the top of an include folder is the toolkit's.
pub fn is_toolkit_entry(name: &str) -> bool {
    Package::of(name).is_some() || fits(OTHER_ENTRIES, name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_header_names_the_wheel_of_its_release() {
        for (header, cuda, command) in [
            ("cuda_fp16.h", "12.4", "pip install \"nvidia-cuda-runtime-cu12==12.4.*\""),
            ("crt/mma.h", "11.8", "pip install \"nvidia-cuda-nvcc-cu11==11.8.*\""),
            ("crt/mma.h", "13.0", "pip install \"nvidia-cuda-crt==13.0.*\""),
            (
                "cub/cub.cuh",
                "13.5",
                "pip install \"cuda-toolkit[cccl]==13.5.*\" (it brings nvidia-cuda-cccl)",
            ),
        ] {
            assert_eq!(Package::of(header).unwrap().pip_command(cuda.parse().unwrap()), command);
        }
    }

    #[test]
    fn a_project_s_cuda_folder_is_not_the_toolkit_s() {
        assert!(Package::owns_file("/x/include/cuda/std/limits") && Package::owns_file("/x/cuda_bf16.hpp"));
        assert!(!Package::owns_file("/project/src/cuda/kernel.cu"));
    }
}
