//! An ordinary cudarc program that knows nothing of the guard. It compiles a bf16 kernel with the include
//! folder that it is given, and launches it where there is a GPU.

use std::process::ExitCode;

use cudarc::{
    driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg, sys},
    nvrtc::{CompileError, CompileOptions, Ptx, compile_ptx_with_opts},
};

const SOURCE: &str = r#"
#include <cuda_bf16.h>
extern "C" __global__ void round_to_bf16(float* values) {
  values[threadIdx.x] = __bfloat162float(__float2bfloat16(values[threadIdx.x]));
}"#;
const VALUES: [f32; 4] = [1.0, 0.3, 257.0, -2.75];
const ROUNDED: [f32; 4] = [1.0, 77.0 / 256.0, 256.0, -2.75];

fn launch(ptx: Ptx) -> Result<Vec<f32>, DriverError> {
    let context = CudaContext::new(0)?;
    let (stream, kernel) =
        (context.default_stream(), context.load_module(ptx)?.load_function("round_to_bf16")?);
    let mut values = stream.clone_htod(&VALUES)?;
    let shape =
        LaunchConfig { grid_dim: (1, 1, 1), block_dim: (VALUES.len() as u32, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the kernel takes one pointer, and touches one float for each thread.
    unsafe { stream.launch_builder(&kernel).arg(&mut values).launch(shape) }?;
    stream.clone_dtoh(&values)
}

fn main() -> ExitCode {
    let options = CompileOptions {
        include_paths: std::env::args().skip(1).collect(),
        name: Some("round_to_bf16.cu".into()),
        ..CompileOptions::default()
    };
    let ptx = match compile_ptx_with_opts(SOURCE, options) {
        Ok(ptx) => ptx,
        Err(CompileError::CompileError { log, .. }) => {
            let log = log.to_string_lossy();
            println!(
                "The compile failed, with {} errors. The first:\n{}",
                log.matches(": error").count(),
                log.lines().next().unwrap_or_default()
            );
            return ExitCode::FAILURE;
        }
        Err(other) => panic!("{other}"),
    };
    println!("The kernel compiled.");
    // SAFETY: this only tries to load the system's driver.
    if !unsafe { sys::is_culib_present() } || CudaContext::device_count().unwrap_or(0) == 0 {
        println!("There is no GPU here, so it is not launched.");
        return ExitCode::SUCCESS;
    }
    assert_eq!(launch(ptx).expect("the launch"), ROUNDED);
    println!("On the GPU it rounds {VALUES:?} to {ROUNDED:?}, which is right.");
    ExitCode::SUCCESS
}
