//! What a caller that asked for a cubin gets, where a repair left only PTX. It depends on the state of the
//! process, so it is decided after the cache has answered.

use crate::{
    cuda::assembly::{Assembly, NoCubin},
    model::{compiler::LoadedNvrtc, finding::Finding},
};

/// The answer to the cubin calls, or why they fail. The repair's finding says which.
pub fn for_caller(
    nvrtc: &impl LoadedNvrtc,
    ptx: Vec<u8>,
    assembly: &Assembly,
    findings: &mut [Finding],
) -> Result<Vec<u8>, String> {
    let list = |options: &[String], fate: &str| {
        if options.is_empty() { String::new() } else { format!("; {fate}: {}", options.join(", ")) }
    };
    let all_lost = list(&[&assembly.applied[..], &assembly.lost].concat(), "lost");
    let (cubin, how) = match nvrtc.assemble(&ptx, assembly) {
        Ok(cubin) => (
            Some(cubin),
            format!(
                "the driver made the cubin{}{}",
                list(&assembly.applied, "applied"),
                list(&assembly.lost, "lost")
            ),
        ),
        Err(NoCubin::NoContext) if assembly.relocatable => (
            Some(ptx),
            format!("the driver makes no relocatable cubin, so the cubin calls give that PTX{all_lost}"),
        ),
        Err(NoCubin::NoContext) => (
            Some(ptx),
            format!(
                "no context is current, so the cubin calls give that PTX, which the driver loads too{all_lost}"
            ),
        ),
        Err(NoCubin::NoDriver) => {
            (None, format!("no driver is loaded to make a cubin of it, so the cubin calls fail{all_lost}"))
        }
        Err(NoCubin::Refused(error)) => (
            None,
            format!("the driver's linker refused it with error {error}, so the cubin calls fail{all_lost}"),
        ),
    };
    let told = findings
        .iter_mut()
        .find(|finding| finding.rule == assembly.asked_by)
        .and_then(|finding| finding.repair.as_mut());
    let reason = told.map(|repair| {
        *repair += &format!("; {how}");
        repair.clone()
    });
    cubin.ok_or(reason.unwrap_or(how))
}
