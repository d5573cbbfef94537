use super::{Context, Rule, host_header};
use crate::{compile_log::CompileLog, finding::Lead, text::fits};

pub static RULE: Rule = Rule {
    name: "umbrella-header",
    summary: "A CUB or Thrust header that brings in host code",
    explanation: "`cub/cub.cuh`, `cub/device/*` and Thrust's containers and algorithms hold the host code that launches \
        kernels. NVRTC compiles device code alone.",
    after,
    ..Rule::BASE
};

const UMBRELLAS: &str = "cub/cub.cuh cub/device/* thrust/*_vector.h thrust/sort.h thrust/reduce.h thrust/scan.h thrust/copy.h \
    thrust/transform*.h thrust/execution_policy.h thrust/for_each.h thrust/fill.h thrust/device_ptr.h thrust/unique.h";

fn after(context: &Context, log: &CompileLog) -> Vec<Lead> {
    let is_host_code = |message: &str| {
        message.contains("not allowed in JIT mode")
            || message.contains("use of <cub/cub.cuh>")
            || message.contains("Including <cub/")
    };
    let host_code = log.errors.iter().any(|error| {
        error.file().is_some_and(|file| file.contains("cub/") || file.contains("thrust/"))
            && (is_host_code(error.message)
                || log.missing_header().is_some_and(host_header::is_host_only)
                || error.message.contains("NVRTC"))
    });
    let included = context.request.program.texts().flat_map(includes).find(|header| fits(UMBRELLAS, header));
    if !host_code
        || (included.is_none() && !log.text.contains("cub/device/") && !log.text.contains("thrust/system/"))
    {
        return vec![];
    }
    let header = included.unwrap_or("an umbrella header such as cub/cub.cuh");
    let advice = format!(
        "in place of {header}, include only the parts for device code, such as <cub/block/block_reduce.cuh> or <cub/warp/warp_reduce.cuh>"
    );
    vec![RULE.lead(format!("{header} brings in host code, which NVRTC cannot compile"), advice)]
}

fn includes(source: &[u8]) -> impl Iterator<Item = &str> {
    source.split(|&byte| byte == b'\n').filter_map(|line| {
        let rest = line.trim_ascii_start().strip_prefix(b"#")?.trim_ascii_start().strip_prefix(b"include")?;
        str::from_utf8(rest.split(|byte| b"<>\"".contains(byte)).nth(1)?).ok()
    })
}
