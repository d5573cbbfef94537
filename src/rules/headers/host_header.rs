use crate::{
    cuda::compile_log::CompileLog,
    rules::{context::Context, proposal::Proposal, rule::Rule},
    strings::matching::fits,
};

pub static RULE: Rule = Rule {
    name: "host-header",
    summary: "A header that has no meaning on the device",
    explanation: "Streams, strings, containers that allocate, threads and the operating system's headers exist only on the \
        host. No stand-in for them would be right.",
    after,
    ..Rule::BASE
};

const INSTEAD: [(&str, &str); 4] = [
    (
        "iostream istream ostream fstream sstream iomanip ios iosfwd streambuf print",
        "use printf, which is built in, and ",
    ),
    ("vector deque list forward_list valarray", "use <cuda/std/array>, or a pointer and a length, and "),
    (
        "complex atomic chrono barrier latch semaphore string_view bitset",
        "use libcu++'s <cuda/std/{}> and its cuda::std names, or ",
    ),
    (
        "string map set unordered_map unordered_set queue stack memory thread mutex shared_mutex condition_variable future \
      stdexcept exception system_error typeinfo typeindex random regex locale filesystem any ctime time.h csignal signal.h \
      csetjmp setjmp.h cerrno errno.h clocale locale.h cwchar wchar.h cctype ctype.h unistd.h pthread.h fcntl.h dlfcn.h \
      omp.h mpi.h windows.h Python.h sys/* *mmintrin.h",
        "",
    ),
];

pub fn is_host_only(header: &str) -> bool {
    INSTEAD.iter().any(|(headers, _)| fits(headers, header))
}

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let proposal = log.missing_header().and_then(|header| {
        let (_, instead) = INSTEAD.iter().find(|(headers, _)| fits(headers, header))?;
        // An application's own `vector` or `time.h` may simply be off the path.
        let quoted = context.request.program.mentions(&format!("include \"{header}\""));
        let advice = format!(
            "{}put the include and its uses behind #ifndef __CUDACC_RTC__",
            instead.replace("{}", header)
        );
        (!quoted).then(|| {
            RULE.propose(format!("<{header}> is for host code, and NVRTC compiles device code alone"), advice)
        })
    });
    proposal.into_iter().collect()
}
