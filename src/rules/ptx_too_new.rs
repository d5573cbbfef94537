use super::{Context, EITHER_TOOL, Rule};
use crate::{compile_log::CompileLog, finding::Lead, version::Version};

pub static RULE: Rule = Rule {
    name: "ptx-too-new",
    summary: "PTX is newer than the driver",
    explanation: "NVRTC stamps PTX with its own release's version, and an older driver refuses it with error 222, \
        `CUDA_ERROR_UNSUPPORTED_PTX_VERSION`, even when it uses nothing new.",
    repair: Some(
        "After the driver has refused, the load is tried again with a `.version` that it knows. The driver still \
        checks each instruction against that version.",
    ),
    tools: EITHER_TOOL,
    after,
    ..Rule::BASE
};

const ADVICE: &str = "update the driver, or use the compiler of the driver's CUDA release, or compile to a cubin with -arch=sm_XX";
const TELLTALES: [&str; 4] = [
    "UNSUPPORTED_PTX_VERSION",
    "UnsupportedPtxVersion",
    "PTX was compiled with an unsupported toolchain",
    "Unsupported .version",
];

pub fn refused(ptx: Option<Version>, driver: Option<Version>) -> Lead {
    let ptx = ptx.map_or("PTX".into(), |version| format!("PTX {version}"));
    let driver = driver.map_or("the driver".into(), |version| format!("the driver for CUDA {version}"));
    RULE.lead(format!("{ptx} is newer than {driver} accepts"), ADVICE)
}

fn after(_: &Context, log: &CompileLog) -> Vec<Lead> {
    TELLTALES.iter().any(|words| log.text.contains(words)).then(|| refused(None, None)).into_iter().collect()
}
